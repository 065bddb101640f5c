import {h, svg} from './dom.js';
import {clock, span} from './format.js';
import {badge, blank, choice, field, filters, legend, link, note, notice, table} from './parts.js';

const windows = [['60', '1 minute'], ['300', '5 minutes'], ['900', '15 minutes']];
const longestWindow = 900e3;
const maxEnded = 200;
// Nodes differ a little on when a request began, and each listing may take another's word.
const skew = 2000;

// A lane is a request as this tab has seen it: waited from, held from, last seen, and whether it ended.
let lanes = [];
let lanesOf = null; // the prefix
let serial = 0;

const began = (request) => Date.parse(request.since);
const party = ({name, user}) => `${user} ${name}`;

function receive({rows}, now, {name = ''}) {
  if (lanesOf !== name) [lanes, lanesOf] = [[], name];
  const open = new Set(lanes.filter((lane) => !lane.ended));
  const unplaced = new Set(rows);
  const see = (lane, request) => Object.assign(lane, {request, seen: now, [request.state === 'waiting' ? 'waited' : 'held']: began(request)});
  // Requests have no ids, so each goes on in the lane that it fits best.
  const place = (fits) => {
    for (const request of unplaced) {
      const lane = [...open].find((l) => party(l.request) === party(request) && fits(l.request, request));
      if (open.delete(lane) && unplaced.delete(request)) see(lane, request);
    }
  };
  const alike = (a, b) => a.state === b.state && a.fence === b.fence;
  place((old, request) => alike(old, request) && old.since === request.since);
  place((old, request) => alike(old, request) && (request.fence > 0 || Math.abs(began(old) - began(request)) < skew));
  place((old, request) => old.state === 'waiting' && request.state === 'held');
  for (const request of unplaced) lanes.push(see({id: serial++}, request));
  for (const lane of open) lane.ended = true;
  const ended = lanes.filter((lane) => lane.ended && lane.seen > now - longestWindow).sort((a, b) => a.seen - b.seen);
  lanes = [...ended.slice(-maxEnded), ...lanes.filter((lane) => !lane.ended)];
}

function track(lane, now, width) {
  const x = (t) => Math.min(100, Math.max(0, 100 - (now - t) / width * 100));
  const end = lane.ended ? lane.seen : now;
  const bar = (look, from, to) => from && svg(`rect.bar.${look}`, {x: `${Math.min(x(from), 99.4)}%`, width: `${Math.max(x(to) - x(from), 0.6)}%`, y: 5, height: 16, rx: 3});
  const {state, group} = lane.request;
  return svg('svg.track', {'aria-hidden': 'true'},
    [0, 25, 50, 75, 100].map((at) => svg('line.rule', {x1: `${at}%`, x2: `${at}%`, y1: -10, y2: 36})),
    bar('waiting', lane.waited, lane.held ?? end),
    bar(state === 'stale' ? 'stale' : group ? 'shared' : 'exclusive', lane.held, end));
}

function row(lane, first, now, width) {
  const {name, user, state, group, fence, durable, since} = lane.request;
  const tone = {held: 'good', waiting: 'warn', stale: 'bad'}[state];
  const terms = [group && `group ${group}`, fence > 0 && `fence ${fence}`, durable && 'durable'].filter(Boolean).join(' · ');
  return h(`tr.${first ? 'first' : 'further'}.${lane.ended ? 'ended' : ''}`, {'data-key': lane.id},
    h('td.name', first ? link('audit', {name}, name) : h('span.unseen', name)),
    h('td.tight', user, ' ', h('span.terms', terms)),
    h('td', lane.ended ? badge('plain', state === 'waiting' ? 'left' : 'ended') : badge(tone, state)),
    h('td.chart', track(lane, now, width)),
    h('td.number', {title: `since ${clock(since)}`}, span((lane.ended ? lane.seen : now) - Date.parse(since))));
}

export const locks = {
  feed: 'locks',
  title: 'Locks',
  about: 'Who holds what, and who waits for it.',
  defaults: {window: '60'},
  receive,
  filters: (params) => filters(field('Name starts with', 'name', params, 'deploy/'), choice('Timeline', 'window', params, windows)),
  render({more}, params, {now}) {
    const width = (Number(params.window) || 60) * 1000;
    const start = (lane) => lane.waited ?? lane.held;
    const shown = lanes.filter((lane) => !lane.ended || lane.seen > now - width)
      .sort((a, b) => a.request.name.localeCompare(b.request.name) || start(a) - start(b));
    if (!shown.length) {
      return blank(params.name ? 'No lock with that prefix is held' : 'No lock is held', 'Take one in a shell, and it appears here within seconds.', 'quorate lock deploy -- sleep 30');
    }
    const axis = h('div.axis', h('span', `${span(width).replace(' 0 s', '')} ago`), h('span', 'now'));
    return [
      more && notice('warn', 'There are more requests than fit. Narrow them down by name.'),
      table('Holders and waiters', ['Name', 'User', 'State', axis, '#For'], shown.map((lane, i) => row(lane, shown[i - 1]?.request.name !== lane.request.name, now, width))),
      legend({exclusive: 'Exclusive', shared: 'Shared', waiting: 'Waiting', stale: 'Stale: a durable grant that only a few nodes have'}),
      note('The nodes are asked every few seconds, so a shorter hold may not show. The ', link('audit', {op: 'lock'}, 'audit log'), ' has them all.'),
    ];
  },
};
