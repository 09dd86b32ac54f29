// The frame around the views: the header, the tabs, the keyboard, and what to say while waiting.
import { fill, h, keepFocus, number } from "./dom.js";
import { showCases, showTrials } from "./filters.js";
import { STATUSES } from "./parts.js";
import { oneAtATime } from "./transport.js";

const PATIENCE_MS = 700;

/**
 * Draw an explorer in `parent`, and resolve to it once its first view has been drawn.
 *
 * `views` has a function for each kind and name, which returns the view's `element` and `update()`, and
 * optionally its `keys`, their `hint`, `pin()` to put all that is open in the state, and `refresh()` for
 * when the run has changed. A view without `refresh` is then made anew.
 */
export async function mount(parent, { views, transport, state, waitingText, tools }) {
  const status = h("span.status.soft.small.fixed", { role: "status" });
  const alert = h(".alert", { role: "alert", hidden: true });
  const app = { state, ...asking(transport, status, alert, waitingText, (version) => app.heard(version)) };
  const [top, body, hint, made] = [h(""), h("", { role: "tabpanel" }), h("span.keys.soft.small.fixed"), {}];
  const tabs = h(".tablist", { role: "tablist" });
  const root = h("", { tabindex: 0, "data-lm-suppress-shortcuts": "true" });
  root.className = "ae mathjax_ignore tex2jax_ignore";
  root.append(h(".head", top, h(".tabs", tabs, status, hint, tools?.(app))), alert, body);
  let view;

  function drawHead() {
    const tab = ([name, label, total]) =>
      h("button", { role: "tab", "data-view": name, onclick: () => state.set({ view: name }) }, label, total != null && h("span.chip", number(total)));
    fill(top, summary(app));
    fill(tabs, app.overview.views.map(tab));
  }

  const chosen = () => (app.overview.views.find(([known]) => known === state.get("view")) ?? app.overview.views[0])[0];
  const viewOf = (name) => (made[name] ??= views[`${app.overview.kind} ${name}`](app));

  function update() {
    const name = chosen();
    view = viewOf(name);
    if (body.firstChild !== view.element) {
      fill(body, view.element);
      const keys = (view.hint ?? []).map((parts) => [parts.slice(0, -1).map((key) => [h("kbd", key), " "]), `${parts.at(-1)}\u2003`]);
      fill(hint, view.keys && [h("span.unfocused", "Click here to use the keys"), h("span.focused", keys)]);
    }
    for (const tab of tabs.children) tab.setAttribute("aria-selected", tab.dataset.view === name);
    return view.update();
  }

  const refresh = oneAtATime(async () => {
    app.overview = await app.ask({ op: "overview" });
    for (const [name, each] of Object.entries(made)) each.refresh ? each.refresh() : delete made[name];
    if (!made[chosen()]) await viewOf(chosen()).update(); // drawn before it is shown, so nothing flickers
    drawHead();
    await update();
  }, app.report);

  // A server says which stage of the run each reply is from, so that no two parts of the page disagree.
  app.heard = (version) => app.overview && version !== app.overview.version && void refresh();
  app.pin = () => view.pin?.();
  app.overview = await app.ask({ op: "overview" });
  drawHead();
  listen(root, () => view.keys ?? {});
  state.subscribe(update);
  parent.append(root);
  await update();
  return app;
}

/** Keys stop at the explorer: in a notebook, `a` would otherwise add a cell and `d d` delete one. */
function listen(root, keys) {
  root.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s") {
      // Jupyter ignores keys from inside the explorer, so saving is asked for again from outside it.
      if (!root.parentElement.dispatchEvent(new KeyboardEvent("keydown", event))) event.preventDefault();
    }
    const typing = event.target.matches("input, select, textarea");
    if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    const leaving = event.key === "Escape" || (event.key === "Enter" && event.target.matches("input:not(form *)"));
    const action = typing ? leaving && (() => keepFocus(root)) : keys()[event.key];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
}

function asking(transport, status, alert, waitingText, heard) {
  let waiting = 0;
  return {
    async ask(request) {
      waiting += 1;
      const timer = setTimeout(() => fill(status, waitingText), PATIENCE_MS);
      try {
        const reply = await transport(request);
        if (reply.error) throw new Error(reply.error);
        if (request.op !== "overview") heard(reply.version);
        return reply;
      } finally {
        clearTimeout(timer);
        if (!--waiting) fill(status);
      }
    },
    /** Show an error above the view, or with none, take the last one away. */
    report(error) {
      fill(alert, error && h(".notice", error.message));
      alert.hidden = !error;
    },
  };
}

function summary(app) {
  const { header, counts, kind } = app.overview;
  const { title, detail, lead, rest, tone, lines, notices, facts } = header;
  const pick = (name) => (kind === "run" ? showTrials(app, { status: name }) : showCases(app, { change: name }));
  const entry = ({ name, status, total, word }) =>
    h("button", { disabled: !name, onclick: () => pick(name) }, h(`b.ink.${status}`, STATUSES[status][0]), ` ${number(total)} ${word ?? STATUSES[status][1]}`);
  return [
    h(
      ".summary",
      h(
        "",
        h(".clip", h("b", h("bdi", title)), detail && h("span.soft", " · ", h("bdi", detail))),
        h(".headline", h(tone === "plain" ? "b" : `b.ink.${tone}`, lead), h("span", rest)),
        lines.map((text) => h(".soft.small.sentence", text)),
      ),
      h("", h(".stack", counts.map(({ status, total }) => h(`span.${status}`, { style: { flexGrow: total } }))), h(".legend", counts.map(entry))),
    ),
    h(".about.small", facts.map(([label, value]) => h("span", h("bdi.soft", label), " ", h("bdi", value)))),
    notices.map((text) => h(".notice", text)),
  ];
}
