// Builds and updates elements. A string is always text, and never markup.

// Characters that are invisible, or that reorder the text around them.
const deceptive = /[^\P{Cc}\n\r\t]|[\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu;
const spell = (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, '0')}`;

const present = (value) => value !== undefined && value !== null && value !== false && value !== '';
const nodes = (children) => children.flat(Infinity).filter(present)
  .map((child) => child instanceof Node ? child : new Text(String(child).replace(deceptive, spell)));

function build(create, selector, children) {
  const [tag, ...classes] = selector.split('.');
  const element = create(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value === true ? '' : value);
  }
  element.classList.add(...classes.filter(present));
  element.append(...nodes(children));
  return element;
}

// h('a.quiet', {href}, 'text') makes an HTML element, and svg() one of SVG.
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);
export const svg = (selector, ...children) => build((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag), selector, children);

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;

// patch gives parent those children, and keeps the nodes that it can. Focus, a selection
// and what was typed therefore outlast an update. Rows that move need a data-key.
export function patch(parent, ...children) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old && !old.isEqualNode(fresh)) update(old, fresh);
    return old ?? fresh;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old instanceof Text) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const {name, value} of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...fresh.childNodes]);
}
