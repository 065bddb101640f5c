import {h, svg} from './dom.js';
import {count, number, percent} from './format.js';
import {badge, blank, choice, facts, filters, legend, table} from './parts.js';

const patterns = {
  NCAM: 'the liars always lie, and do not always agree with each other',
  'NCPM/PTPC': 'the liars lie at times, and do not always agree with each other',
  FTFC: 'the liars always lie, and always agree with each other',
  PTFC: 'the liars lie at times, and always agree with each other',
};

const title = (graph) => graph.function === '*' ? 'All functions together' : graph.function;
const listed = (names) => names?.join(', ') || 'none';

// picture puts the providers on a circle, and joins those that were compared.
function picture({providers, edges, convicted, pinpointed}) {
  const radius = Math.min(24, 380 / providers.length);
  const place = (name, distance = 150) => {
    const angle = 2 * Math.PI * providers.indexOf(name) / providers.length;
    return {x: distance * Math.sin(angle), y: -distance * Math.cos(angle)};
  };
  const edge = ({between, differed, weight}) => {
    const [a, b] = between.map((name) => place(name));
    return svg(`line.edge.${differed ? 'differed' : 'agreed'}`, {x1: a.x, y1: a.y, x2: b.x, y2: b.y}, svg('title', `${between.join(' and ')} agreed on ${percent(weight)}`));
  };
  const vertex = (name) => {
    const tone = convicted?.includes(name) ? 'bad' : pinpointed?.includes(name) ? 'warn' : 'good';
    const {x, y} = place(name);
    const label = name.length * 4.5 < radius ? {x, y} : {x, y: y + (y > 1 ? 1 : -1) * (radius + 11)};
    return svg(`g.vertex.${tone}`, svg('circle', {cx: x, cy: y, r: radius}), svg('text', label, name));
  };
  return svg('svg.graph', {viewBox: '-220 -200 440 400', role: 'img', 'aria-label': `The attestation graph. Pinpointed: ${listed(pinpointed)}.`},
    edges?.toSorted((a, b) => a.differed - b.differed).map(edge), providers.map(vertex));
}

function finding({runs, pinpointed, conclusive}) {
  if (!runs) return badge('plain', 'not run yet');
  if (!conclusive) return badge('warn', 'inconclusive');
  return pinpointed?.length ? badge('bad', `pinpointed: ${listed(pinpointed)}`) : badge('good', 'consistent');
}

export const attest = {
  feed: 'attest',
  title: 'Attestation',
  about: 'Which providers of a function agreed on its results. Honest ones always do.',
  filters: (params, graphs) => graphs?.length > 1 && filters(choice('Function', 'function', {function: graphs.at(-1).function, ...params}, graphs.map((g) => [g.function, title(g)]))),
  render(graphs, params) {
    const graph = graphs?.find((g) => g.function === params.function) ?? graphs?.at(-1);
    if (!graph) {
      return blank('No function that you may audit', 'Once an admin adds one and it has run, its graph appears here.', "quorate fn add double --jq '.n * 2' --providers all");
    }
    const differing = graph.edges?.filter((e) => e.differed) ?? [];
    return [
      h('article.card.attestation',
        h('div', picture(graph), legend({agreed: 'Always agreed', differed: 'Differed', 'disc.warn': 'Pinpointed', 'disc.bad': 'Convicted'})),
        h('div', h('div.heading', h('h2.name', title(graph)), finding(graph)), facts({
          Seen: `${count(graph.records, 'record')} in ${count(graph.runs, 'run')}`,
          'Data quality': `${percent(graph.quality)}, with ${number(graph.disputed)} disputed`,
          Cliques: graph.cliques?.map((clique) => h('div', `{${clique.join(' ')}}`)),
          Pinpointed: [listed(graph.pinpointed), h('div.terms', 'in no agreeing group of more than half the providers')],
          Convicted: [listed(graph.convicted), h('div.terms', 'by a verdict, and so left out of runs')],
          Pattern: graph.pattern ? [graph.pattern, h('div.terms', patterns[graph.pattern])] : 'too little evidence to name one',
        }))),
      differing.length > 0 && table('Pairs that differed', ['Pair that differed', '#Agreed', '#Differed', '#Weight'], differing.map((e) =>
        h('tr', h('td', e.between.join(' and ')), h('td.number', number(e.agreed)), h('td.number', number(e.differed)), h('td.number', percent(e.weight))))),
    ];
  },
};
