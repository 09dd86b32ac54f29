// Small pieces that several views use.
import { fill, h, number, share } from "./dom.js";

export const STATUSES = {
  passed: ["✓", "passed"],
  failed: ["✗", "failed"],
  error: ["!", "errored"],
  timed_out: ["◷", "timed out"],
  score_error: ["?", "scorer error"],
  unscored: ["–", "unscored"],
  cancelled: ["⊘", "cancelled"],
  not_run: ["○", "not run"],
  good: ["▲", "fixed"],
  bad: ["▼", "broken"],
  warn: ["≈", "flaky"],
  measured: ["·", "measured"],
  tie: ["≠", "evenly split"],
  even: ["=", "unchanged"],
};

export function mark(status, word = STATUSES[status][1]) {
  return h(`span.mark.${status}`, { role: "img", title: word, "aria-label": word }, STATUSES[status][0]);
}

/** A user's text on one line, in its own direction. */
export function clipped(text, classes = "") {
  return h(`.clip${classes}`, { title: text }, h("bdi", text));
}

export function section(label, hint, ...children) {
  return h(".section", h(".label", label, hint && h("span", hint)), children);
}

/** A box of text, or of [text, differs] pieces with the differences marked. */
export function textBox(text, classes = "", none = "none") {
  const pieces = typeof text === "string" ? [[text, false]] : (text ?? []);
  if (!pieces.some(([piece]) => piece)) return h(".text.none", text == null ? none : "empty");
  const code = /^[[{]\n/.test(pieces[0][0]) ? ".mono" : "";
  const box = h(`.text${code}${classes}`, pieces.map(([piece, differs]) => (differs ? h("mark", inBlocks(piece)) : inBlocks(piece))));
  const first = box.querySelector("mark");
  if (first) requestAnimationFrame(() => first.offsetTop > box.clientHeight - 20 && (box.scrollTop = first.offsetTop - box.clientHeight / 2));
  return box;
}

/** Put the middle of a huge text in blocks that are laid out only in view. A megabyte at once takes seconds. */
function inBlocks(text) {
  if (text.length < 30_000) return text;
  const parts = text.match(/[^]{1,4000}(?:\n|$)|[^]{1,4000} |[^]{1,4000}/gu);
  return [parts[0], parts.slice(1, -1).map((part) => h("span.lazy", part)), parts.at(-1)];
}

/** Images that came with a text. One at a remote address is a link, so nothing is fetched unasked. */
export function pictures(images) {
  const picture = ({ label, data, link }) => {
    if (link) return h("a.link.small", { href: link, title: link, target: "_blank", rel: "noopener noreferrer" }, `Open ${label}`);
    const enlarge = ({ target }) => target.classList.toggle("ae-large");
    return data ? h("img", { src: data, alt: label, title: label, onclick: enlarge }) : h("span.soft.small", `${label} is too large to show`);
  };
  return images?.length > 0 && h(".pictures", images.map(picture));
}

/** Say that something was cut, and offer the rest unless that has been asked for already. */
export function cutNotice({ full, onFull }) {
  const more = onFull && !full ? h("button.link", { onclick: onFull }, "Show everything") : "The run itself has all of it.";
  return h(".notice.small", "Some of this is too long to show here. ", more);
}

/** A line that opens. What is inside is made when it first does. */
export function fold(classes, summary, inside) {
  const element = h(`details.fold${classes}`, h("summary", summary));
  element.addEventListener("toggle", () => element.append(h(".inside", inside())), { once: true });
  return element;
}

export function empty(title, text, action) {
  return h(".empty", h("b", title), text, action);
}

/** A drop-down of [value, label] options. `show` sets its value, and highlights it unless that is the first. */
export function select(label, options, onChange) {
  const element = h("select", { "aria-label": label, onchange: () => onChange(options[element.selectedIndex][0]) });
  element.offer = (given) => {
    options = [...given];
    fill(element, options.map(([, text]) => h("option", text)));
  };
  element.show = (value) => {
    if (!options.some(([known]) => known === value)) element.offer([...options, [value, String(value)]]);
    element.selectedIndex = options.findIndex(([known]) => known === value);
    element.classList.toggle("ae-on", element.selectedIndex > 0);
  };
  element.offer(options);
  return element;
}

/** A box for the state's `search`. Typing on is one step for Back. */
export function searchBox(placeholder, state) {
  const element = h("input", { type: "search", placeholder, "aria-label": "Search", dir: "auto" });
  let timer = null;
  element.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      timer = null;
      state.set({ search: element.value }, Boolean(state.get("search") && element.value));
    }, 120);
  };
  element.show = (value = state.get("search") ?? "") => timer === null && element.value !== value && (element.value = value);
  return element;
}

export function pager({ total, offset, size }, noun, go) {
  const end = Math.min(total, offset + size);
  const turn = (sign, label, to, disabled) =>
    h("button.button", { "aria-label": label, title: label, disabled, onclick: () => go(to) }, sign);
  const shown = total > size ? `${number(offset + 1)}–${number(end)} of ` : "";
  return h(
    ".pager.line",
    h("span.grow.soft", `${shown}${number(total)} ${noun}${total === 1 ? "" : "s"}`),
    total > size && [turn("‹", "Previous page", offset - size, !offset), turn("›", "Next page", end, end >= total)],
  );
}

/** A dot with its interval as a band, and a dashed guide. All are positions from 0 to 1. */
export function range(value, low, high, guide, tone = "") {
  return h(
    `.range.${tone}`,
    h("span.rail"),
    guide != null && h("span.guide", { style: { left: share(guide) } }),
    h("span.band", { style: { left: share(low), width: share(high - low) } }),
    h("span.dot", { style: { left: share(value) } }),
  );
}
