// A comparison's change by group and by scorer.
import { count, fill, h, number } from "../dom.js";
import { groupFilter, showCases } from "../filters.js";
import { groupRow, groupedBy, paged } from "../groups.js";
import { clipped, range, select } from "../parts.js";
import { oneAtATime } from "../transport.js";

export function view(app) {
  const { columns } = app.overview;
  const [body, replies] = [h(".sheet"), new Map()];
  const menu = select("Group by", columns.map((name) => [name, name]), (by) => app.state.set({ by, from: null }));

  async function draw() {
    const by = groupedBy(app);
    if (!replies.has(by)) replies.set(by, await app.ask({ op: "changes", by }));
    const data = replies.get(by);
    const [shown, foot] = paged(data.groups, app.state);
    menu.selectedIndex = columns.indexOf(by);
    const open = (item) => () => showCases(app, groupFilter(by, item.label));
    const axis = h(".axis", h("span", "◂ worse"), h("span", "0"), h("span", "better ▸"));
    const head = (name) => h("tr", h("th", clipped(name)), h("th", "cases"), h("th.wide", "before"), h("th.wide", "after"), h("th", "change"), h("th.plot", axis), h("th.roomy", "95% interval"), h("th"));
    const scorers = data.scorers.length > 0 && [head("scorer"), data.scorers.map((item) => changeRow(item, null, false))];
    const notes = [
      "Bands are 95% intervals.",
      shown.length > 1 && `A group's verdict allows for looking at ${count(data.groups.length + data.more_groups, "group")}.`,
      data.more_groups > 0 && `${count(data.more_groups, "smaller group")} left out.`,
    ];
    const rows = [head(by ?? ""), shown.map((item) => changeRow(item, open(item))), changeRow(data.overall, null)];
    fill(body, h(".scroll", h("table.table.changes", h("tbody", rows, scorers))), foot, h(".soft.small.facts", notes.filter(Boolean).join(" ")));
  }

  const update = oneAtATime(draw, app.report);
  const tools = h(".toolbar.line", { hidden: !columns.length }, h("span.soft", "Change by"), menu, h("span.grow"), h("span.keys.soft.small", "Click a row to see its changed cases"));
  return { element: h("", tools, body), update };
}

function changeRow(item, onclick, bold = true) {
  const [before, after, change, interval] = item.words;
  const [delta, low, high] = item.range.map((value) => 0.5 + value / 2);
  const row = groupRow(item.label, onclick, [
    h("td.soft", number(item.cases)),
    h("td.wide", before),
    h("td.wide", after),
    h("td", h("b", change)),
    h("td.plot", range(delta, low, high, 0.5, item.tone)),
    h("td.soft.roomy", interval),
    h(`td.ink.${item.tone}`, item.verdict && `${item.verdict === "better" ? "▲" : "▼"} ${item.verdict}`),
  ]);
  if (!bold) fill(row.firstChild, clipped(item.label));
  return row;
}
