// What several views are made of.
import {h} from './dom.js';
import {clock, sentence} from './format.js';

export function href(view, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${view}${query && `?${query}`}`;
}

export const link = (view, params, ...children) => h('a', {href: href(view, params)}, children);
export const linkButton = (view, params, text) => h('a.button', {href: href(view, params)}, text);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const time = (t) => h('time', {datetime: t, title: t}, clock(t));
export const note = (...children) => h('p.note', children);
export const notice = (tone, ...children) => h(`div.notice.${tone}`, {role: 'status', 'data-key': tone}, children);
export const pager = (...children) => h('div.pager', children);
export const legend = (entries) => h('ul.legend', Object.entries(entries).map(([look, text]) => h('li', h(`span.swatch.${look}`), text)));
export const facts = (entries) => h('dl.facts', Object.entries(entries).map(([term, value]) => h('div', h('dt', term), h('dd', value))));

// button calls the action of that name, of the view or the app, with the value.
export const button = (action, text, value) => h('button', {type: 'button', 'data-action': action, value}, text);

// blank stands in for a view that has nothing to show, and says what to do.
export const blank = (title, text, command, ...actions) =>
  h('div.card.blank', {role: 'status', 'data-key': 'blank'}, h('h2', title), h('p', text), command && h('code.command', command), actions);

// table takes headings; one that starts with # is of a column of numbers.
export const table = (label, headings, rows) =>
  h('div.card.scroll', {role: 'region', 'aria-label': label, tabindex: 0, 'data-key': label}, h('table',
    h('thead', h('tr', headings.map((text) => h(text.startsWith?.('#') ? 'th.number' : 'th', {scope: 'col'}, text.replace?.(/^#/, '') ?? text)))),
    h('tbody', rows)));

// filters is a form whose fields become the parameters of the view.
export const filters = (...fields) => h('form.filters', {role: 'search'}, fields, h('button', 'Apply'));

export const field = (label, name, params, placeholder) =>
  h('label.field', h('span', label), h('input', {name, type: 'search', value: params[name], placeholder, autocomplete: 'off', spellcheck: 'false'}));

// choice takes pairs of a value and its text.
export const choice = (label, name, params, options) => h('label', h('span', label),
  h('select', {name}, options.map(([value, text]) => {
    const option = h('option', {selected: value === (params[name] ?? ''), 'data-key': value}, text);
    option.value = value;
    return option;
  })));

export const periods = [['1h', '1 hour'], ['24h', '24 hours'], ['168h', '7 days'], ['0', 'All time']];

export function failure({kind, error}) {
  const titles = {denied: 'You have no ticket for this', invalid: 'That cannot be looked up', 'not-found': 'Nothing has that name'};
  const advice = kind === 'denied' && 'quorate grant USER RIGHTS SCOPE   # as an admin';
  return blank(titles[kind] ?? 'This could not be fetched', sentence(error), advice, button('resume', 'Try again'));
}
