// Builds elements, and brings those on the screen in line with new ones.
// Every string becomes a text node or an attribute's value, and never markup.

/** Make an element. `tag` may have classes, as in "span.badge.error". Empty children are left out. */
export function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length) node.className = classes.join(" ");
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Name a node among its siblings, so that `patch` follows it when their order changes. */
export const keyed = (key, node) => withAttributes(node, { "data-key": key });

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** Return the node in `wanted` that a patch of `shown` would make `node` look like, if there is one. */
export function counterpart(node, shown, wanted) {
  if (node === shown) return wanted;
  const alike = (parent) => [...(parent?.childNodes ?? [])].filter((each) => identity(each) === identity(node));
  return alike(counterpart(node.parentNode, shown, wanted))[alike(node.parentNode).indexOf(node)];
}

/** Make `shown` look like `wanted`, changing as little as possible. That keeps the focus and the scrolling. */
function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeType === Node.TEXT_NODE) {
    shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, [...wanted.childNodes]);
}

/** Give `parent` children like `wanted`. Those in `held` stay just as they are. */
export function patchChildren(parent, wanted, held = []) {
  const unused = new Map();
  for (const node of parent.childNodes) {
    if (!unused.has(identity(node))) unused.set(identity(node), []);
    unused.get(identity(node)).push(node);
  }
  const children = wanted.map((node) => {
    const shown = unused.get(identity(node))?.shift();
    if (shown && !held.includes(shown)) patch(shown, node);
    return shown ?? node;
  });
  for (const node of [...unused.values()].flat()) {
    if (held.includes(node)) children.push(node);
    else node.remove();
  }
  // Moving a node would take away its focus and its selection, so the others move around it.
  const inUse = [document.activeElement, getSelection().isCollapsed ? null : getSelection().anchorNode];
  const isPinned = (node) => node.parentNode === parent && (held.includes(node) || inUse.some((each) => node.contains(each)));
  let previous = null;
  for (const node of children) {
    const next = previous ? previous.nextSibling : parent.firstChild;
    if (node !== next && !isPinned(node)) parent.insertBefore(node, next);
    previous = node;
  }
}
