// The frame around the views: the header, the tabs, the keyboard, and what to say while waiting.
import { breakdownView } from "./breakdown.js";
import { casesView, changesView } from "./comparison.js";
import { fill, h, keepFocus, number } from "./dom.js";
import { failuresView, showTrials } from "./failures.js";
import { flakyView } from "./flaky.js";
import { labelView } from "./label.js";
import { STATUSES, clipped } from "./parts.js";

const VIEWS = {
  run: { failures: failuresView, breakdown: breakdownView, flaky: flakyView, label: labelView },
  comparison: { cases: casesView, breakdown: changesView },
};
const PATIENCE_MS = 700;

/** Draw an explorer in `parent`. Resolves once its first view has been drawn. */
export async function mount(parent, transport, state, waitingText) {
  const status = h("span.status.soft.small.fixed", { role: "status" });
  const alert = h(".alert", { role: "alert", hidden: true });
  const app = { state, ...asking(transport, status, alert, waitingText) };
  const overview = (app.overview = await app.ask({ op: "overview" }));
  const [body, hint, views] = [h("", { role: "tabpanel" }), h("span.keys.soft.small.fixed"), {}];
  const tabs = overview.views.map(([name, label, total]) =>
    h("button", { role: "tab", onclick: () => state.set({ view: name }) }, label, total != null && h("span.chip", number(total))),
  );
  const notices = overview.notices.map((text) => h(".notice", text));
  const root = h("", { tabindex: 0, "data-lm-suppress-shortcuts": "true" });
  root.className = "ae mathjax_ignore tex2jax_ignore";
  root.append(h(".head", summary(app), notices, h(".tabs", { role: "tablist" }, tabs, status, hint)), alert, body);
  let view;

  function update() {
    const name = state.get("view");
    view = views[name] ??= VIEWS[overview.kind][name](app);
    if (body.firstChild !== view.element) {
      fill(body, view.element);
      fill(hint, (view.hint ?? []).map((keys) => [keys.slice(0, -1).map((key) => [h("kbd", key), " "]), `${keys.at(-1)}\u2003`]));
    }
    tabs.forEach((tab, at) => tab.setAttribute("aria-selected", overview.views[at][0] === name));
    return view.update();
  }

  listen(root, () => view.keys ?? {});
  state.subscribe(update);
  parent.append(root);
  await update();
}

/** Keys stop at the explorer: in a notebook, `a` would otherwise add a cell and `d d` delete one. */
function listen(root, keys) {
  root.addEventListener("keydown", (event) => {
    event.stopPropagation();
    const typing = event.target.matches("input, select");
    if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    const leaving = event.key === "Escape" || (event.key === "Enter" && event.target.matches("input"));
    const action = typing ? leaving && (() => keepFocus(root)) : keys()[event.key];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
}

function asking(transport, status, alert, waitingText) {
  let waiting = 0;
  return {
    async ask(request) {
      waiting += 1;
      const timer = setTimeout(() => fill(status, waitingText), PATIENCE_MS);
      try {
        const reply = await transport(request);
        if (reply.error) throw new Error(reply.error);
        alert.hidden = true;
        return reply;
      } finally {
        clearTimeout(timer);
        if (!--waiting) fill(status);
      }
    },
    report(error) {
      fill(alert, h(".notice", error.message));
      alert.hidden = false;
    },
  };
}

function summary(app) {
  const { title, detail, lead, rest, tone, lines, counts, kind } = app.overview;
  const pick = (name) => (kind === "run" ? showTrials(app, { status: name }) : app.state.set({ view: "cases", change: name, tag: null, search: "", where: {} }));
  const entry = ({ name, status, total, pickable }) =>
    h("button", { disabled: !pickable, onclick: () => pick(name) }, h(`b.ink.${status}`, STATUSES[status][0]), ` ${number(total)} ${STATUSES[status][1]}`);
  return h(
    ".summary",
    h(
      "",
      h(".clip", h("b", h("bdi", title)), detail && h("span.soft", " · ", h("bdi", detail))),
      h(".headline", h(tone === "plain" ? "b" : `b.ink.${tone}`, lead), h("span", rest)),
      lines.map((text) => (kind === "run" ? clipped(text, ".soft.small") : h(".soft.small", text))),
    ),
    h("", h(".stack", counts.map(({ status, total }) => h(`span.${status}`, { style: { flexGrow: total } }))), h(".legend", counts.map(entry))),
  );
}
