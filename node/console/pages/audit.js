import {h} from './dom.js';
import {clock, count, number} from './format.js';
import {badge, blank, choice, field, filters, link, linkButton, note, pager, periods, table, time} from './parts.js';

const tones = {ok: 'good', denied: 'bad', refused: 'bad', incomplete: 'warn'};

let ops = []; // as the gateway last named them

function row(e, params) {
  const narrow = (key) => e[key] && link('audit', {...params, [key]: e[key]}, e[key]);
  return h('tr', {'data-key': [e.time, e.op, e.user, e.index]},
    h('td', time(e.time)), h('td.tight.subtle', narrow('user')), h('td.tight.subtle', narrow('op')),
    h('td.wide', h('span.name', narrow('name')), e.version > 0 && h('span.terms', ` v${e.version}`), e.detail && h('div.terms', e.detail)),
    h('td', {title: e.outcome === 'incomplete' && 'It is waiting, was given up, or has yet to reach the log from a quorum'}, badge(tones[e.outcome] ?? 'plain', e.outcome)),
    h('td.terms.tight', {title: e.index > 0 && `entry ${e.index} of the log`}, e.nodes?.join(' ')));
}

export const audit = {
  feed: 'audit',
  title: 'Audit log',
  about: 'Every operation that your audit tickets cover, newest first.',
  defaults: {period: '24h'},
  receive: (data) => ops = data.ops.toSorted(),
  filters: (params) => filters(
    field('Search', 'text', params, 'any words'), field('Name, or folder/', 'name', params, 'prod/'), field('User', 'user', params, 'anyone'),
    choice('Operation', 'op', params, [['', 'Any'], ...[...new Set([...ops, params.op])].filter(Boolean).map((op) => [op, op])]),
    choice('Period', 'period', params, periods),
    choice('Listings', 'listings', params, [['', 'Hide'], ['show', 'Show']])),
  render({rows, matches, listings, older}, params) {
    const newest = params.until && linkButton('audit', {...params, until: ''}, 'Back to now');
    const hidden = listings > 0 && [' ', link('audit', {...params, listings: 'show'}, `Show ${count(listings, 'listing')}`), ', such as this console makes.'];
    if (!rows.length) {
      return blank('Nothing on record matches', ['Try fewer filters, or a longer period.', hidden], '', newest);
    }
    const extent = matches > rows.length ? `The newest ${rows.length} of ${number(matches)} operations` : count(matches, 'operation');
    return [
      note(extent, params.until && ` before ${clock(params.until)}`, '.', hidden),
      table('Operations', ['At', 'User', 'Operation', 'Name', 'Outcome', 'On record at'], rows.map((e) => row(e, params))),
      pager(newest, older && linkButton('audit', {...params, until: older}, 'Older')),
    ];
  },
};
