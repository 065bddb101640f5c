import {h} from './dom.js';
import {bytes, sentence} from './format.js';
import {ask} from './gateway.js';
import {badge, blank, button, field, filters, link, linkButton, note, pager, table, time} from './parts.js';

// path links each folder of a name to its listing, and the rest to the history.
function path(name) {
  const segments = name.split(/(?<=\/)/);
  const last = segments.pop();
  return [h('span.folders', segments.map((segment, i) => link('objects', {name: segments.slice(0, i + 1).join('')}, segment))), link('history', {name}, last)];
}

export const objects = {
  feed: 'objects',
  title: 'Objects',
  about: 'The latest version of each object that you may read. No content is fetched.',
  filters: (params) => filters(field('Name starts with', 'name', params, 'prod/')),
  render({rows, more}, {name, after}) {
    const first = after && linkButton('objects', {name}, 'First page');
    if (!rows.length) {
      return blank(name || after ? 'No object matches' : 'No objects yet', 'Objects that you may read appear here as they are written.', 'echo hunter2 | quorate put prod/db-password', first);
    }
    return [
      table('Objects', ['Name', '#Version', '#Size', 'Written by', 'At'], rows.map((v) => h('tr', {'data-key': v.name},
        h('td.name', path(v.name)), h('td.number', v.version), h('td.number', bytes(v.size)), h('td', v.user), h('td', time(v.time))))),
      pager(first, more && linkButton('objects', {name, after: rows.at(-1).name}, 'Next page')),
    ];
  },
};

const previewBytes = 64 << 10;
const previewMs = 30e3;

// The one version whose content was asked for, if any.
let revealed = null;

function hide() {
  revealed?.request.abort();
  revealed = null;
}

async function reveal(version, {name}, redraw) {
  hide();
  const mine = revealed = {version: Number(version), request: new AbortController(), remark: 'Asking a quorum for the key…'};
  redraw();
  try {
    const response = await ask(`/v1/objects/${encodeURIComponent(name)}?version=${version}`, {signal: mine.request.signal, headers: {Range: `bytes=0-${previewBytes - 1}`}});
    const data = await response.arrayBuffer();
    const cut = data.byteLength === previewBytes;
    mine.text = new TextDecoder('utf-8', {fatal: true}).decode(data, {stream: cut});
    mine.remark = `${cut ? `This is the first ${bytes(previewBytes)}. ` : ''}The read is on the record. This hides itself after ${previewMs / 1000} s.`;
  } catch (error) {
    mine.remark = error.kind ? sentence(error.message) : 'This is not text, or it could not be fetched. Use quorate get.';
  }
  setTimeout(() => revealed === mine && hide(), previewMs);
}

function versionRows(v) {
  const open = revealed?.version === v.version;
  const gone = v.deleted ? 'deleted' : v.purged && 'purged';
  const content = gone ? badge('plain', gone) : v.size === 0 ? badge('plain', 'empty') : open ? button('hide', 'Hide') : button('reveal', 'Reveal', v.version);
  return [
    h('tr', {'data-key': v.version}, h('td.number', v.version), h('td', time(v.time)), h('td', v.user), h('td.number', bytes(v.size)), h('td.number', v.fence), h('td', content)),
    open && h('tr.further', {'data-key': 'content'}, h('td', {colspan: 6, 'aria-live': 'polite'}, revealed.text && h('pre', revealed.text), note(revealed.remark))),
  ];
}

export const history = {
  feed: 'history',
  section: objects,
  title: 'History',
  about: 'Every version, newest first. Revealing one is a read, and goes on the record.',
  actions: {reveal, hide},
  leave: hide,
  filters: ({name = ''}) => h('div.heading', h('h2.name', path(name)), linkButton('audit', {name, period: '0'}, 'Who touched it')),
  render: ({rows, more}, {name, before}) => [
    table('Versions', ['#Version', 'At', 'Written by', '#Size', '#Fence', 'Content'], rows.map(versionRows)),
    pager(before && linkButton('history', {name}, 'Newest'), more && linkButton('history', {name, before: rows.at(-1).version}, 'Older')),
  ],
};
