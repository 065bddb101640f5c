// Routes between the views, and keeps one stream open for the view that is looked at.
//
// A view names its feed, and has render(data, params, context). It may have defaults for its
// parameters, filters to show above, receive for each update, actions for its buttons, and leave.
import {attest} from './attest.js';
import {audit} from './audit.js';
import {h, patch} from './dom.js';
import {clock, sentence} from './format.js';
import {follow, signIn, signInWithToken} from './gateway.js';
import {condition, health, standing} from './health.js';
import {latency} from './latency.js';
import {locks} from './locks.js';
import {history, objects} from './objects.js';
import {badge, blank, button, failure, href, notice} from './parts.js';
import {verdicts} from './verdicts.js';

const menu = [health, locks, objects, audit, latency, verdicts, attest];
const idleMs = 10 * 60e3;
const reconnectMs = 2000;

const side = document.getElementById('side');
const main = document.getElementById('main');

let view = health;
let params = {};
let status = null;
let latest = null; // the view's last update with data
let problem = null; // its last update, if that was an error
let connection = 'connecting'; // or live, paused, lost or signed-out
let refusal = ''; // of the last token that was typed
let stream = new AbortController();
let touched = Date.now();

// lasting keeps a member's convictions, which are never lifted, while too few nodes are up to tell of them.
const lasting = (known, {convictions, nodes}) => [
  ...known.filter((k) => nodes.some((n) => n.name === k.node) && !convictions.some((c) => c.node === k.node && c.kind === k.kind)),
  ...convictions,
];

function take(update) {
  connection = 'live';
  if (update.feed === 'status' && update.data) {
    const granted = problem?.kind === 'denied' && status && status.epoch !== update.data.epoch;
    status = {...update.data, convictions: lasting(status?.convictions ?? [], update.data)};
    if (granted) connect(); // perhaps, since the roster has changed
  }
  if (update.feed === view.feed) {
    problem = update.error ? update : null;
    if (!problem) {
      latest = update;
      view.receive?.(update.data, Date.parse(update.time), params);
    } else if (update.kind !== 'failed') {
      latest = null;
    }
  }
  draw();
}

function pause() {
  stream.abort();
  view.leave?.();
  connection = 'paused';
}

async function connect() {
  stream.abort();
  const {signal} = stream = new AbortController();
  if (document.hidden) return pause();
  const error = await follow(view.feed, params, signal, take).catch((e) => e);
  if (signal.aborted) return;
  if (error?.kind === 'token') {
    connection = 'signed-out';
    status = latest = null;
  } else if (error?.kind) {
    problem = {kind: error.kind, error: error.message};
  } else {
    connection = 'lost';
    setTimeout(() => signal.aborted || connect(), reconnectMs);
  }
  draw();
}

async function route() {
  const code = /^#code=(.+)/.exec(location.hash)?.[1];
  if (code) {
    window.history.replaceState(null, '', href(health.feed));
    await signIn(code).catch(() => {}); // an earlier session may still do, and otherwise the stream is refused
  }
  const [, name, query] = /^#\/(\w+)\??(.*)/.exec(location.hash) ?? [];
  const previous = view;
  view.leave?.();
  view = [...menu, history].find((v) => v.feed === name) ?? health;
  params = {...view.defaults, ...Object.fromEntries(new URLSearchParams(query))};
  latest = problem = null;
  document.title = `${view.title} · Quorate`;
  draw();
  main.querySelector('form')?.reset();
  if (view !== previous || !main.contains(document.activeElement)) main.focus({preventScroll: true});
  scrollTo(0, 0);
  connect();
}

function swarm() {
  const [tone, words] = condition(status);
  return h('section.swarm', {'aria-label': 'Swarm'},
    h(`strong.toned.${tone}`, {role: 'status'}, words),
    h('ul', status.nodes.map((node) => {
      const [nodeTone, word] = standing(status, node);
      return h(`li.${nodeTone}`, h('span.swatch.disc'), h('span.name', node.name), h('span.word', word));
    })));
}

function content() {
  if (connection === 'signed-out') {
    return blank('Sign in to see the swarm', 'Open the link that the gateway printed; it works once. Or give the content of gateway.token in your Quorate home.',
      'quorate gateway',
      // The field has no name, so that it can never become part of an address.
      h('form.filters', h('input', {id: 'token', type: 'password', placeholder: 'Token', 'aria-label': 'Token', autocomplete: 'off', required: true}), h('button', 'Sign in')),
      refusal && notice('bad', refusal));
  }
  const asOf = latest && ` This is the state at ${clock(latest.time)}.`;
  const now = latest && (connection !== 'live' || problem) ? Date.parse(latest.time) : Date.now();
  const shown = latest || problem?.kind === 'denied' && view.rendersDenied;
  return [
    view.filters?.(params, latest?.data),
    connection === 'lost' && notice('bad', 'The gateway does not answer. Is it still running?', asOf),
    connection === 'paused' && notice('warn', 'Paused, since nobody seemed to be looking. Any key resumes.', asOf),
    latest && problem && notice('bad', `${sentence(problem.error)}.`, asOf),
    h('div.view', {'data-key': view.feed}, shown ? view.render(latest?.data, params, {status, now, error: problem?.error})
      : problem ? failure(problem) : connection !== 'lost' && h('div.card.blank.loading', {role: 'status'}, 'Asking the nodes…')),
  ];
}

function draw() {
  patch(side,
    h('div.brand', h('img', {src: '/console/icon.svg', alt: ''}), 'Quorate'),
    h('nav', menu.map((v, i) => h('a', {href: href(v.feed), 'aria-current': v === (view.section ?? view) && 'page', 'aria-keyshortcuts': i + 1},
      v.title, v === verdicts && status?.convictions.length > 0 && badge('bad', status.convictions.length), h('kbd', {'aria-hidden': 'true'}, i + 1)))),
    status && connection !== 'lost' && swarm(),
    h('div.self', status && h('span', {title: `swarm ${status.swarm}`}, status.user || 'not a user'), button('theme', 'Theme')));
  const still = connection === 'live' && (problem || params.until);
  const tone = {live: 'good', lost: 'bad'}[connection] ?? 'plain';
  const asked = latest && view !== audit && h('span.terms', `as of ${clock(latest.time)} `); // the log is followed, not asked for
  patch(main,
    h('div.heading.top', h('div', h('h1', view.title), h('p.quiet', view.about)), !still && h('div.freshness', asked, badge(tone, connection.replace('-', ' ')))),
    content());
}

const root = document.documentElement;
const actions = {
  resume() {
    problem = null;
    connect();
  },
  theme() {
    const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
    const next = (root.dataset.theme || system) === 'dark' ? 'light' : 'dark';
    localStorage.setItem('theme', root.dataset.theme = next === system ? '' : next);
  },
};

addEventListener('click', async ({target}) => {
  const pressed = target.closest('[data-action]');
  if (!pressed) return;
  await ({...actions, ...view.actions})[pressed.dataset.action](pressed.value, params, draw);
  draw();
});
addEventListener('change', ({target}) => target.matches('select') && target.form.requestSubmit());
async function enter(field) {
  const token = field.value.trim();
  field.value = '';
  refusal = await signInWithToken(token).then(() => '', () => 'The gateway did not accept that token.');
  connect();
}

addEventListener('submit', (event) => {
  event.preventDefault();
  const {token} = event.target.elements;
  if (token) enter(token);
  else location.hash = href(view.feed, Object.fromEntries(new FormData(event.target)));
});
addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches('input, select')) {
    if (event.key === 'Escape') main.focus();
  } else if (event.key === '/') {
    event.preventDefault();
    main.querySelector('input, select')?.focus();
  } else if (menu[event.key - 1]) {
    location.hash = href(menu[event.key - 1].feed);
  }
});

function wake() {
  touched = Date.now();
  if (connection !== 'paused') return;
  connection = 'connecting';
  connect();
}
for (const type of ['keydown', 'pointerdown', 'pointermove', 'wheel']) addEventListener(type, wake, {passive: true});
document.addEventListener('visibilitychange', () => {
  if (document.hidden) pause();
  else wake();
  draw();
});
setInterval(() => {
  if (document.hidden) return;
  // Health puts nothing on the record, so it may stay on a wall.
  if (view !== health && connection === 'live' && Date.now() - touched > idleMs) pause();
  draw();
}, 1000);

root.dataset.theme = localStorage.getItem('theme') ?? '';
addEventListener('hashchange', route);
route();
