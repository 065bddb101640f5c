import {h} from './dom.js';
import {bytes, count, number, sentence} from './format.js';
import {badge, facts, link, notice} from './parts.js';

// standing gives a tone and a word for a node.
export function standing(status, node) {
  if (status.convictions.some((c) => c.node === node.name)) return ['bad', 'convicted'];
  if (!node.up) return ['bad', 'down'];
  if (status.suspicions.some((s) => s.node === node.name)) return ['warn', 'suspected'];
  return node.state === 'member' ? ['good', 'up'] : ['warn', node.state];
}

// condition gives a tone and a few words for the swarm.
export function condition(status) {
  if (status.up < status.quorum) return ['bad', 'No quorum'];
  if (status.spare < 0) return ['bad', 'Too few sound nodes'];
  if (status.convictions.length || status.warnings.length) return ['warn', 'Needs attention'];
  return ['good', 'Healthy'];
}

const tile = (label, value, text) => h('div.card.tile', h('span', label), h('strong', value), h('span', text));

const margin = (label, spare, unit) => spare < 0
  ? tile(label, h('span.toned.bad', `${count(-spare, unit)} short`), 'of enough sound ones')
  : tile(label, `${count(spare, unit)} spare`, spare ? 'that may still fail' : 'one more failure is too many');

function nodeCard(status, node) {
  const [tone, word] = standing(status, node);
  const role = node.leader ? 'Leads the audit log' : node.owner ? 'Keeps the audit log' : 'Member';
  return h(`article.card.node.${tone}`, {'data-key': node.name},
    h('div.heading', h('h3', node.name), badge(tone, word)),
    h('p.quiet', role),
    node.up ? facts({
      Stored: bytes(node.stored),
      'Free disk': node.free === null ? 'unknown' : bytes(node.free),
      'Not yet logged': bytes(node.backlog),
      'To replay': number(node.unaudited),
      Version: node.version || 'unknown',
    }) : h('p', sentence(node.problem ?? '')),
    h('p.address', {title: node.address}, node.address));
}

export const health = {
  feed: 'status',
  title: 'Health',
  about: 'The state of the swarm, as far as its nodes tell the truth.',
  render(status) {
    const [tone, words] = condition(status);
    return [
      h('div.tiles',
        tile('Swarm', h(`span.toned.${tone}`, words), `roster epoch ${status.epoch}`),
        tile('Nodes up', `${status.up} of ${status.nodes.length}`, `quorum of ${status.quorum}; ${status.liars} may lie`),
        margin('Reads', status.spare, 'node'),
        margin('Audit log', status.spare_owners, 'owner')),
      status.convictions.map((c) => notice('bad', h('strong', `Node ${c.node} is convicted of ${c.kind}. `), link('verdicts', {}, 'See the verdict'))),
      status.warnings.map((text) => notice('warn', sentence(text))),
      h('h2', 'Nodes'),
      h('div.nodes', status.nodes.map((node) => nodeCard(status, node))),
    ];
  },
};
