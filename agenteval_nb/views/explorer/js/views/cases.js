// The cases that changed between two runs, side by side.
import { browser } from "../browser.js";
import { fill, h, number } from "../dom.js";
import { CASE_FILTERS, filterChips, showCases, unsearched } from "../filters.js";
import { pairDetail } from "../pair.js";
import { clipped, empty, mark, searchBox, select } from "../parts.js";
import { chosen } from "../state.js";

export function view(app) {
  const { state } = app;
  const search = searchBox("Search inputs, outputs and steps", state);
  const [change, tag] = [select("Change", [], (value) => state.set({ change: value })), select("Tag", [], (value) => state.set({ tag: value }))];
  const chips = h("span", { style: { display: "contents" } });
  const names = ["Before", "After"].map((when, side) => [when, app.overview.names[side]].filter(Boolean).join(": "));

  function offer() {
    const { changes, tags } = app.overview;
    change.offer(changes.map(([name, label, total]) => [name, `${label} (${number(total)})`]));
    tag.offer([[null, "Any tag"], ...tags.map((name) => [name, name])]);
    tag.hidden = !tags.length;
  }

  function nothing(page) {
    const [caveat, clear] = [unsearched(page, "case"), h("button.button", { onclick: () => showCases(app, {}) }, "Clear filters")];
    if (!app.overview.changes[0][2]) return empty("No case changed", "Every case has the same outcome in both runs.");
    return caveat ? empty("Not found in this file", caveat, clear) : empty("Nothing matches", "No changed case meets all of these filters.", clear);
  }

  const list = browser(app, {
    noun: "case",
    name: "case",
    query: () => ({ op: "cases", ...chosen(state, Object.keys(CASE_FILTERS)) }),
    row: (item) => [
      h(".line", mark(item.status, item.word), clipped(item.input, ".grow"), item.means && h("span.fixed.small", item.means)),
      h(".under.line.soft", h(".said.grow", clipped(item.said[0]), "→", clipped(item.said[1])), clipped(item.case, ".id")),
    ],
    nothing,
    variant: (item) => item?.trials,
    async detail(id, item, whole) {
      const requests = [{ op: "pair", id }, ...["old", "new"].map((side, at) => ({ op: "trial", side, id: item.trials[at] }))];
      const [pair, ...trials] = await Promise.all(requests.map((request) => app.ask({ ...request, full: whole.full })));
      return pairDetail([mark(item.status, item.word), h(`b.fixed.ink.${item.status}`, item.word)], pair, trials, names, whole);
    },
  });
  offer();
  return {
    element: h("", h(".toolbar.line.wrap", search, change, tag, chips), list.element),
    keys: { ...list.keys, "/": () => search.focus() },
    hint: [...list.hint, ["/", "search"]],
    pin: list.pin,
    refresh: () => (offer(), list.refresh()),
    update() {
      search.show();
      change.show(state.get("change"));
      tag.show(state.get("tag") || null);
      fill(chips, filterChips(state));
      return list.update();
    },
  };
}
