// A comparison's views: the cases that changed, side by side, and the change by group.
import { groupFilter, groupRow, paged } from "./breakdown.js";
import { browser } from "./browser.js";
import { count, fill, h, number } from "./dom.js";
import { pairDetail } from "./pair.js";
import { STATUSES, clipped, empty, mark, range, searchBox, select } from "./parts.js";
import { chosen } from "./state.js";
import { oneAtATime } from "./transport.js";

const CLEARED = { change: "all", search: "", tag: null, where: {} };
const CHANGES = { all: "All changes", broken: "▼ broken", fixed: "▲ fixed", flaky: "≈ flaky" };

export function casesView(app) {
  const { state, overview } = app;
  let wanted = null;
  const search = searchBox("Search inputs, outputs and steps", (text) => state.set({ search: text }));
  const change = select("Change", overview.changes.map(([name, total]) => [name, `${CHANGES[name]} (${number(total)})`]), (value) => state.set({ change: value }));
  const tag = select("Tag", [[null, "Any tag"], ...overview.tags.map((name) => [name, name])], (value) => state.set({ tag: value }));
  const where = h("button.button.on", { title: "Remove this filter", style: { maxWidth: "100%" }, onclick: () => state.set({ where: {} }) });
  const names = ["Before", "After"].map((when, side) => [when, overview.names[side]].filter(Boolean).join(": "));
  const list = browser(app, {
    noun: "case",
    query: () => ({ op: "cases", ...chosen(state, Object.keys(CLEARED)) }),
    row: (item) => [
      h(".line", mark(item.status), clipped(item.input, ".grow"), item.means && h("span.fixed.small", item.means)),
      h(".under.line.soft", h(".said.grow", clipped(item.said[0]), "→", clipped(item.said[1])), clipped(item.case, ".id")),
    ],
    nothing: () =>
      overview.changes[0][1]
        ? empty("Nothing matches", "No changed case meets all of these filters.", h("button.button", { onclick: () => state.set(CLEARED) }, "Clear filters"))
        : empty("No case changed", "Every case has the same outcome in both runs."),
    wanted: () => wanted,
    want: (id) => (wanted = id),
    async detail(id, item) {
      const requests = [{ op: "pair", id }, ...["old", "new"].map((side, at) => ({ op: "trial", side, id: item.trials[at] }))];
      const [pair, ...trials] = await Promise.all(requests.map(app.ask));
      return pairDetail([mark(item.status), h(`b.fixed.ink.${item.status}`, STATUSES[item.status][1])], pair, trials, names);
    },
  });
  tag.hidden = !overview.tags.length;
  return {
    element: h("", h(".toolbar.line.wrap", search, change, tag, where), list.element),
    keys: { ...list.keys, "/": () => search.focus() },
    hint: [["↑", "↓", "move"], ["/", "search"]],
    update() {
      search.show(state.get("search") ?? "");
      change.show(state.get("change"));
      tag.show(state.get("tag") || null);
      const filters = Object.entries(state.get("where") ?? {}).map(([column, value]) => `${column}: ${value}`);
      fill(where, clipped(filters.join(", ")), "×");
      where.hidden = !filters.length;
      return list.update();
    },
  };
}

export function changesView(app) {
  const { columns } = app.overview;
  const settings = { by: columns[0], offset: 0 };
  const [body, replies] = [h(".sheet"), {}];
  const menu = select("Group by", columns.map((name) => [name, name]), (by) => update(Object.assign(settings, { by, offset: 0 })));

  async function draw() {
    const { by } = settings;
    const data = (replies[by] ??= await app.ask({ op: "changes", by }));
    const [shown, foot] = paged(data.groups, settings, update);
    const reach = Math.max(...[data.overall, ...shown, ...data.scorers].flatMap((item) => item.range.map(Math.abs)));
    const open = (item) => () => app.state.set({ ...CLEARED, ...groupFilter(by, item.label), view: "cases" });
    const axis = h(".axis", h("span", "◂ worse"), h("span", "0"), h("span", "better ▸"));
    const head = (name) => h("tr", h("th", clipped(name)), h("th", "cases"), h("th.wide", "before"), h("th.wide", "after"), h("th", "points"), h("th.plot", axis), h("th", "95% interval"), h("th"));
    const scorers = data.scorers.length > 0 && [head("scorer"), data.scorers.map((item) => changeRow(item, reach, null, false))];
    const notes = [
      "Bands are 95% intervals.",
      shown.length > 1 && `A group's verdict allows for looking at ${count(data.groups.length + data.more_groups, "group")}.`,
      data.more_groups > 0 && `${count(data.more_groups, "smaller group")} left out.`,
    ];
    const rows = [head(by ?? ""), shown.map((item) => changeRow(item, reach, open(item))), changeRow(data.overall, reach, null)];
    fill(body, h(".scroll", h("table.table", h("tbody", rows, scorers))), foot, h(".soft.small.facts", notes.filter(Boolean).join(" ")));
  }

  const update = oneAtATime(draw, app.report);
  const tools = h(".toolbar.line", { hidden: !columns.length }, h("span.soft", "Change by"), menu, h("span.grow"), h("span.keys.soft.small", "Click a row to see its changed cases"));
  return { element: h("", tools, body), update };
}

function changeRow(item, reach, onclick, bold = true) {
  const [before, after, points, interval] = item.words;
  const [delta, low, high] = item.range.map((value) => 0.5 + value / reach / 2);
  const row = groupRow(item.label, onclick, [
    h("td.soft", number(item.cases)),
    h("td.wide", before),
    h("td.wide", after),
    h("td", h("b", points)),
    h("td.plot", range(delta, low, high, 0.5, item.tone)),
    h("td.soft", interval),
    h(`td.ink.${item.tone}`, item.verdict && `${item.verdict === "better" ? "▲" : "▼"} ${item.verdict}`),
  ]);
  if (!bold) fill(row.firstChild, clipped(item.label));
  return row;
}
