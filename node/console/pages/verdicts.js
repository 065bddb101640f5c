import {h} from './dom.js';
import {sentence} from './format.js';
import {ask} from './gateway.js';
import {badge, blank, button, facts, note, notice, time} from './parts.js';

const replay = 'A gapless part of its signed journal. Replayed by the rules, it leads to another decision than the node made.';

// For each kind of lie: the rule that it breaks, and what proves it.
const kinds = {
  'wrong-number': ['A node’s lock numbers rise by one, and never skip, repeat or fall.', 'Two of its signed receipts, or a part of its journal.'],
  'stale-data': ['A node never serves a version older than one that it acknowledged.', 'Two of its signed receipts: one for the newer version, and a later one for the older.'],
  'double-grant': ['A node grants no lock that conflicts with one that it has granted.', replay],
  'false-busy': ['A node makes a user wait only for a live, signed request.', replay],
  'deny-grant': ['A node keeps one journal, and shows the same to users and to the log.', 'Two different heads that it signed for one place in its journal.'],
  reorder: ['A node grants conflicting requests in the order of their ranks.', replay],
  'bad-share': ['A node’s key share comes with a proof that it is right.', 'Its signed share with the proof that fails, or two different shares.'],
  'bad-result': ['Every provider of a function gives the same result for the same record.', 'Its signed result, and another that more providers signed than may lie.'],
  'false-record': ['Each record in a node’s journal follows from the rules.', replay],
};

const fileName = ({node, kind}) => `${node}-${kind}.verdict`;

let trouble = ''; // with the last download

async function save(value) {
  const [node, kind] = value.split('/');
  try {
    const url = URL.createObjectURL(await (await ask(`/v1/console/verdicts/${node}/${kind}`)).blob());
    h('a', {href: url, download: fileName({node, kind})}).click();
    URL.revokeObjectURL(url);
    trouble = '';
  } catch (error) {
    trouble = `The evidence could not be fetched: ${error.message}`;
  }
}

// card takes a verdict, or only a conviction where the evidence is not at hand.
function card(v) {
  const [rule, proof] = kinds[v.kind] ?? [];
  return h('article.card.verdict', {'data-key': fileName(v)},
    h('div.heading', h('h2', `Node ${v.node} is convicted`), badge('bad', v.kind)),
    v.explanation && h('p.lead', v.explanation),
    facts({
      'The rule': rule,
      'The proof': proof,
      ...v.time && {'When': [time(v.time), ', by its own clock']},
      'The effect': 'Operations stay correct while no more nodes lie than the swarm allows. Clients now avoid this one, and a conviction is never lifted.',
      'What to do': h('code.command', `quorate member replace ${v.node} NAME=ADDRESS`),
      ...v.explanation && {'Check it offline': [h('code.command', `quorate verify ${fileName(v)}`), ' ', button('save', 'Save the evidence', `${v.node}/${v.kind}`)]},
    }));
}

export const verdicts = {
  feed: 'verdicts',
  title: 'Verdicts',
  about: 'A node signs all that it does. If it lies, its own signatures convict it.',
  actions: {save},
  // Every user is told of convictions, and only their evidence takes a ticket.
  rendersDenied: true,
  render(checked, _, {status, error}) {
    const all = [...checked ?? []];
    all.push(...(status?.convictions ?? []).filter((c) => !all.some((v) => fileName(v) === fileName(c))));
    return [
      trouble && notice('bad', trouble),
      all.length ? all.map(card) : blank('No node is convicted', 'The owners replay each node’s journal as it reaches the audit log. A lie that they find appears here, with its proof.'),
      error && note(`The evidence is not shown: ${error}`),
      status?.suspicions.length > 0 && [
        h('h2', 'Suspicions'),
        note('These are no proof, and may have an innocent cause.'),
        status.suspicions.map((s) => notice('warn', h('strong', `Node ${s.node}. `), `${sentence(s.reason)}. Reported by ${s.by.join(', ')}.`)),
      ],
    ];
  },
};
