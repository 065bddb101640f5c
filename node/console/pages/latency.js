import {h, svg} from './dom.js';
import {delay, number} from './format.js';
import {badge, blank, choice, filters, legend, note, periods, table} from './parts.js';

const limits = [10, 50, 200, 1000].map((ms) => [`${ms}ms`, delay(ms * 1e6)]);

export const latency = {
  feed: 'latency',
  title: 'Latency',
  about: 'How long each node took to first answer a lock request, by the users’ own reports.',
  defaults: {period: '1h', limit: '200ms'},
  filters: (params) => filters(choice('Period', 'period', params, periods), choice('Limit', 'limit', params, limits)),
  render(nodes, params) {
    const answered = nodes?.filter((n) => n.requests > n.unanswered) ?? [];
    if (!answered.length) {
      return blank('No timings in this period', 'Each lock, read and write reports how fast the nodes answered it.', 'quorate lock deploy -- true');
    }
    // The scale is logarithmic, over whole powers of ten.
    const limit = parseInt(params.limit, 10) * 1e6;
    const low = Math.ceil(Math.log10(Math.max(1e3, Math.min(limit, ...answered.map((n) => n.p50_ns))))) - 1;
    const high = Math.floor(Math.log10(Math.max(limit, ...answered.map((n) => n.max_ns)))) + 1;
    const ticks = Array.from({length: high - low + 1}, (_, i) => 10 ** (low + i));
    const x = (ns) => `${Math.max(0, (Math.log10(ns) - low) / (high - low) * 100)}%`;
    const upright = (look, ns) => svg(`line.${look}`, {x1: x(ns), x2: x(ns), y1: -10, y2: 36});
    const chart = (n) => svg('svg.track', {'aria-hidden': 'true'},
      ticks.map((ns) => upright('rule', ns)),
      answered.includes(n) && ['p99', 'p90', 'p50'].map((p) => svg(`rect.bar.${p}`, {width: x(n[`${p}_ns`]), y: 5, height: 16, rx: 3})),
      upright('limit', limit));
    const axis = svg('svg.ticks', {role: 'img', 'aria-label': 'Percentiles'},
      ticks.map((ns, i) => svg('text', {x: x(ns), y: 12, 'text-anchor': i === 0 ? 'start' : i === high - low ? 'end' : 'middle'}, delay(ns))));
    return [
      table('Latency of each node', ['Node', axis, '#Median', '#90%', '#99%', '#Worst', '#Requests', '#Unanswered', '#Over limit'], nodes.map((n) => h('tr', {'data-key': n.node},
        h('td.name.tight', n.node), h('td.chart', chart(n)),
        [n.p50_ns, n.p90_ns, n.p99_ns, n.max_ns].map((ns) => h('td.number', answered.includes(n) ? delay(ns) : '–')),
        h('td.number', number(n.requests)), h('td.number', number(n.unanswered)),
        h('td.number', badge(n.breaches ? 'warn' : 'plain', number(n.breaches)))))),
      legend({p50: 'Median', p90: '90%', p99: '99%', limit: 'Limit'}),
      note('The wait for a busy lock is left out. A request is unanswered if it ended first, as when a quorum was faster.'),
    ];
  },
};
