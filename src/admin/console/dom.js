// Elements are made only here, and text only ever becomes text nodes.

const HANDLERS = ["onclick", "onsubmit", "onchange"];
const byId = id => document.getElementById(id);

function flattened(children) {
  return [children].flat(Infinity).filter(child => child || child === 0);
}

// `tag` may carry classes, as "p.faint" does. The attributes may be left out.
function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = name === "svg" || name === "path" ? document.createElementNS("http://www.w3.org/2000/svg", name)
                                                    : document.createElement(name);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key)) element[key] = value;
    else if (value !== false && value !== undefined) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...flattened(children));
  return element;
}

function hasSelection(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data && !hasSelection(old)) old.data = fresh.data;
    return;
  }
  // Its rows come and go, and the selected one must not.
  if (old.classList.contains("table") && hasSelection(old)) return old.classList.add("held");
  for (const {name} of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const {name, value} of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const handler of HANDLERS) old[handler] = fresh[handler];
  patchChildren(old, [...fresh.childNodes]);
}

// Keeps the nodes that are still wanted, and with them the selection and what has been typed.
function patchChildren(parent, wanted) {
  const identity = node => `${node.nodeName} ${node.classList?.[0]} ${node.dataset?.key}`;
  const unused = new Map();
  for (const node of parent.childNodes) unused.set(identity(node), [...unused.get(identity(node)) ?? [], node]);
  const nodes = wanted.map(fresh => {
    const old = unused.get(identity(fresh))?.shift();
    if (old) patch(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function show(parent, children) {
  const focused = document.activeElement;
  patchChildren(parent, flattened(children).map(child => child instanceof Node ? child : new Text(child)));
  if (focused !== document.activeElement && focused.isConnected) focused.focus({preventScroll: true});
}

