// Building elements. A string child is always a text node, so nothing that a user wrote is parsed as markup.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** `h("a.tab.quiet", {href, onclick}, "text", child)`. The attributes are optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** Sets the children, and keeps those that look the same, so that polling disturbs neither focus nor selection. */
export function fill(parent, ...children) {
  const nodes = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
  return parent;
}

/** Tells benchmarks and tests the moment at which something happened. */
export function announce(name, detail) {
  document.dispatchEvent(new CustomEvent(`rondel:${name}`, { detail }));
}

export function repeat(action, ms, signal) {
  if (signal.aborted) return;
  const timer = setInterval(action, ms);
  signal.addEventListener("abort", () => clearInterval(timer));
}
