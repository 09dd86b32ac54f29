// A metric by tag or by any column, with a heat map of the scorers and the slices that stand out.
import { count, fill, h, number } from "./dom.js";
import { showTrials } from "./failures.js";
import { clipped, empty, pager, range, section, select } from "./parts.js";
import { oneAtATime } from "./transport.js";

const GROUPS_PER_PAGE = 15;
const SCORERS_BESIDE = 3;
const [MEAN, LOW, HIGH, CASES, SHOWN, INTERVAL] = [0, 1, 2, 3, 4, 5];
const ORDERS = {
  weakest: (cell) => cell?.[MEAN] ?? 2,
  surest: (cell) => cell?.[HIGH] ?? 2,
  largest: (cell) => -(cell?.[CASES] ?? 0),
  name: () => 0,
};
const ORDER_NAMES = { weakest: "Weakest first", surest: "Clearly weak first", largest: "Largest first", name: "In order" };

export const groupFilter = (by, label) => (by === "tag" ? { tag: label } : { where: { [by]: label } });

/** A table's row that can be clicked, or reached by keyboard through its label. */
export function groupRow(label, onclick, ...cells) {
  const name = onclick ? h("button.clip", { title: label }, h("bdi", label)) : h("b.clip", label);
  return h(onclick ? "tr.pick" : "tr", { onclick }, h("td", name), cells);
}

/** The current page of some groups, and its pager. */
export function paged(items, settings, redraw) {
  const [offset, size] = [settings.offset, GROUPS_PER_PAGE];
  const go = (to) => redraw(Object.assign(settings, { offset: to }));
  return [items.slice(offset, offset + size), items.length > size && pager({ total: items.length, offset, size }, "group", go)];
}

export function breakdownView(app) {
  const { columns, failures } = app.overview;
  const settings = { by: columns[0], metric: 0, order: null, offset: 0 };
  const [body, found, below, replies] = [h(""), h(""), h(""), {}];
  const menu = (name, label, options) => select(label, options, (value) => update(Object.assign(settings, { [name]: value, offset: 0 })));
  const by = menu("by", "Group by", columns.map((name) => [name, name]));
  const metric = menu("metric", "Metric", []);
  const order = menu("order", "Order", Object.entries(ORDER_NAMES));

  async function draw() {
    if (!settings.by) return fill(body, empty("Nothing to group by", "Give the cases tags or metadata to see where the agent is weak."));
    const name = settings.by;
    const data = (replies[name] ??= await app.ask({ op: "breakdown", by: name }));
    if (!data.metrics.length) return fill(body, empty("Nothing was scored", "Give the cases references, or add a scorer."));
    if (!metric.length) metric.offer(data.metrics.map(({ scorer }, at) => [at, scorer ?? "Pass rate"]));
    const ranges = data.labels[0]?.startsWith("up to ");
    const sorted = settings.order ?? (ranges ? "name" : data.labels.length > GROUPS_PER_PAGE ? "surest" : "weakest");
    order.selectedIndex = Object.keys(ORDERS).indexOf(sorted);
    const [rates, map] = tables(app, data, name, data.metrics[settings.metric], ORDERS[sorted], settings, update);
    fill(body, rates);
    fill(below, map);
  }

  const update = oneAtATime(draw, app.report);
  let searched = !failures;
  const tools = h(".toolbar.line.wrap", { hidden: !columns.length }, metric, h("span.soft", "by"), by, order, h("span.grow"), h("span.keys.soft.small", "Click a row or a cell to see its failures"));
  return {
    element: h("", tools, h(".sheet", body, found, below)),
    async update() {
      await update();
      if (searched) return;
      searched = true;
      app.ask({ op: "slices" }).then((reply) => fill(found, slices(app, reply.slices)), app.report);
    },
  };
}

function tables(app, data, by, metric, rank, settings, redraw) {
  const places = data.labels.map((_, at) => at).sort((a, b) => rank(metric.cells[a]) - rank(metric.cells[b]));
  const [shown, foot] = paged(places, settings, redraw);
  const go = (at, scorer) => (event) => {
    event.stopPropagation();
    showTrials(app, { ...groupFilter(by, data.labels[at]), ...(scorer == null ? {} : { scorer, status: "all" }) });
  };
  const table = (classes, parts) => {
    const row = (at) => groupRow(data.labels[at], go(at, metric.scorer), parts.map((part) => part.group(at)));
    const head = h("tr", h("th", clipped(by)), parts.map((part) => part.head));
    const all = groupRow("All cases", null, parts.map((part) => part.all));
    const element = h(`table.table${classes}`, h("thead", head), h("tbody", shown.map(row), all));
    element.style.setProperty("--columns", parts.length);
    return h(".scroll", element);
  };
  const scorers = data.metrics.filter(({ scorer }) => scorer != null);
  const repeats = scorers.length === 1 && scorers[0].cells.every((cell, at) => cell?.[MEAN] === metric.cells[at]?.[MEAN]);
  const map = repeats ? [] : scorers.map((scorer) => heatColumn(scorer, go));
  const apart = map.length > SCORERS_BESIDE;
  const within = data.within && metric.scorer == null ? [{ head: h("th", "within a case"), group: (at) => h("td", data.within[at]), all: h("td") }] : [];
  const notes = [
    "Bands are 95% intervals, orange where wholly below the dashed line of all cases.",
    map.length > 0 && !apart && "Cells are each scorer's mean: the more orange, the lower.",
    by === "tool" && "A tool's rate mostly tells which cases call it.",
    within.length > 0 && "“Within a case” is how many points more often an attempt passed with the tool than without.",
    data.more_groups > 0 && `${count(data.more_groups, "smaller group")} left out.`,
    data.more_scorers > 0 && `${count(data.more_scorers, "scorer")} left out.`,
  ];
  return [
    [table("", [metricColumns(metric), ...within, ...(apart ? [] : map)]), foot, h(".soft.small.facts", notes.filter(Boolean).join(" "))],
    apart && section("Scorers", "each one's mean: the more orange, the lower", table(".map", map)),
  ];
}

function metricColumns({ scorer, overall, cells }) {
  const figures = (cell) => [
    h("td.soft", number(cell?.[CASES] ?? 0)),
    h("td", h("b", cell?.[SHOWN] ?? "–")),
    h("td.plot", cell && range(cell[MEAN], cell[LOW], cell[HIGH], overall[MEAN], cell[HIGH] < overall[MEAN] ? "bad" : "")),
    h("td.soft.wide", cell?.[INTERVAL]),
  ];
  const axis = h(".axis", (scorer == null ? ["0%", "50%", "100%"] : ["0", "0.5", "1"]).map((tick) => h("span", tick)));
  const head = [h("th", "cases"), h("th", scorer == null ? "passed" : "mean"), h("th.plot", axis), h("th.wide", "95% interval")];
  return { head, group: (at) => figures(cells[at]), all: figures(overall) };
}

function heatColumn({ scorer, overall, cells }, go) {
  const words = scorer.slice(0, 80).split(/(?<=[_:])/).map((word) => [word, h("wbr")]);
  return {
    head: h("th.heat", h("", { title: scorer }, words)),
    group: (at) => heat(scorer, cells[at], go(at, scorer)),
    all: h("td.heat.small", overall?.[SHOWN] ?? "–"),
  };
}

function heat(scorer, cell, onclick) {
  if (!cell) return h("td.heat.soft", { title: "Does not apply" }, "–");
  const background = `color-mix(in srgb, var(--bad) ${Math.round(62 * (1 - cell[MEAN]))}%, var(--wash))`;
  const title = `${scorer}: ${cell[SHOWN]} (${cell[INTERVAL]}) over ${count(cell[CASES], "case")}`;
  return h("td.heat", h("button", { title, style: { background }, onclick }, cell[SHOWN]));
}

function slices(app, found) {
  const card = (slice) =>
    h(
      "button.card.bad",
      { onclick: () => showTrials(app, { slice: slice.name }) },
      clipped(slice.name),
      h("", h("b.ink", slice.rate), ` passed, ${slice.rest} elsewhere`),
      h(".soft.small", `${count(slice.cases, "case")} · ${slice.p}`),
    );
  const none = h(".soft", "No tag, metadata value or input length fails more than chance explains.");
  return section("Slices", found.length > 0 && "where it fails more than chance explains", found.length ? h(".cards", found.map(card)) : none);
}
