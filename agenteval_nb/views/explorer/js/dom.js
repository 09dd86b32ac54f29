// Making elements. A string only ever becomes a text node, so nothing that a user wrote is markup.

/** Make an element from `tag.class.class` (each class gets the prefix `ae-`), optional attributes, and children. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean).map((name) => `ae-${name}`));
  if (tag === "button") element.type = "button";
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(rest));
  return element;
}

/** Replace an element's children. If that removes the focus, the explorer keeps it, and so keeps the keys. */
export function fill(element, ...children) {
  const root = element.getRootNode(); // in marimo a shadow root, whose focus the document does not show
  const focused = element.contains(root.activeElement ?? null);
  element.replaceChildren(...present(children));
  if (focused && !element.contains(root.activeElement)) keepFocus(element);
}

export function keepFocus(element) {
  element.closest(".ae")?.focus({ preventScroll: true });
}

function present(children) {
  return children.flat(Infinity).filter((child) => child instanceof Node || (child && typeof child === "string"));
}

export const number = (value) => value.toLocaleString("en-US");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const share = (value) => `${(100 * Math.min(1, Math.max(0, value))).toFixed(2)}%`;
