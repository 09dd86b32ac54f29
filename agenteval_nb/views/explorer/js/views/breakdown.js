// A metric by tag or by any column, with a heat map of the scorers and the slices that stand out.
import { count, fill, h, number } from "../dom.js";
import { groupFilter, showTrials } from "../filters.js";
import { GROUPS_PER_PAGE, groupRow, groupedBy, paged } from "../groups.js";
import { clipped, empty, range, section, select } from "../parts.js";
import { oneAtATime } from "../transport.js";

const SCORERS_BESIDE = 3;
const [MEAN, LOW, HIGH, CASES, SHOWN, INTERVAL] = [0, 1, 2, 3, 4, 5];
// How good a group is, from 0 to 1: at its mean, and at the better end of its interval.
const merit = (cell, metric) => (metric.lower_is_better ? 1 - cell[MEAN] : cell[MEAN]);
const atBest = (cell, metric) => (metric.lower_is_better ? 1 - cell[LOW] : cell[HIGH]);
const ORDERS = {
  weakest: (cell, metric) => (cell ? merit(cell, metric) : 2),
  surest: (cell, metric) => (cell ? atBest(cell, metric) : 2),
  largest: (cell) => -(cell?.[CASES] ?? 0),
  name: () => 0,
};
const ORDER_NAMES = { weakest: "Weakest first", surest: "Clearly weak first", largest: "Largest first", name: "In order" };

export function view(app) {
  const { state } = app;
  const { columns, failures } = app.overview;
  const [body, found, below, replies] = [h(""), h(""), h(""), new Map()];
  const menu = (name, label, options) => select(label, options, (value) => state.set({ [name]: value, from: null }));
  const by = menu("by", "Group by", columns.map((name) => [name, name]));
  const metric = menu("metric", "Metric", []);
  const order = menu("order", "Order", Object.entries(ORDER_NAMES));

  async function draw() {
    const name = groupedBy(app);
    if (!name) return fill(body, empty("Nothing to group by", "Give the cases tags or metadata to see where the agent is weak."));
    if (!replies.has(name)) replies.set(name, await app.ask({ op: "breakdown", by: name }));
    const data = replies.get(name);
    if (!data.metrics.length) return fill(body, empty("Nothing was scored", "Give the cases references, or add a scorer."));
    if (!metric.length) metric.offer(data.metrics.map(({ scorer }) => [scorer, scorer ?? "Pass rate"]));
    const usual = data.labels[0]?.startsWith("up to ") ? "name" : data.labels.length > GROUPS_PER_PAGE ? "surest" : "weakest";
    const sorted = Object.keys(ORDERS).find((known) => known === state.get("order")) ?? usual;
    by.selectedIndex = columns.indexOf(name);
    metric.selectedIndex = Math.max(0, data.metrics.findIndex(({ scorer }) => scorer === state.get("metric")));
    order.selectedIndex = Object.keys(ORDERS).indexOf(sorted);
    const [rates, map] = tables(app, data, name, data.metrics[metric.selectedIndex], ORDERS[sorted]);
    fill(body, rates);
    fill(below, map);
  }

  const update = oneAtATime(draw, app.report);
  let searched = !failures;
  const tools = h(".toolbar.line.wrap", { hidden: !columns.length }, metric, h("span.soft", "by"), by, order, h("span.grow"), h("span.keys.soft.small", "Click a row or a cell to see its trials"));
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

function tables(app, data, by, metric, rank) {
  const places = data.labels.map((_, at) => at).sort((a, b) => rank(metric.cells[a], metric) - rank(metric.cells[b], metric));
  const [shown, foot] = paged(places, app.state);
  const go = (at, scorer) => (event) => {
    event.stopPropagation();
    const { sort } = data.metrics.find((each) => each.scorer === scorer);
    const listed = scorer == null ? {} : sort ? { sort, status: "all" } : { scorer, status: "all" };
    showTrials(app, { ...groupFilter(by, data.labels[at]), ...listed });
  };
  const table = (classes, parts) => {
    const row = (at) => groupRow(data.labels[at], go(at, metric.scorer), parts.map((part) => part.group(at)));
    const head = h("tr", h("th", clipped(by)), parts.map((part) => part.head));
    const all = groupRow("All cases", null, parts.map((part) => part.all));
    const element = h(`table.table${classes}`, h("thead", head), h("tbody", shown.map(row), all));
    element.style.setProperty("--columns", parts.length);
    return h(".scroll", element);
  };
  const scorers = data.metrics.filter(({ in_map }) => in_map);
  const repeats = scorers.length === 1 && scorers[0].cells.every((cell, at) => cell?.[MEAN] === metric.cells[at]?.[MEAN]);
  const map = repeats ? [] : scorers.map((scorer) => heatColumn(scorer, go));
  const apart = map.length > SCORERS_BESIDE;
  const within = data.within && metric.scorer == null ? [{ head: h("th", "within a case"), group: (at) => h("td", data.within[at]), all: h("td") }] : [];
  const notes = [
    "Bands are 95% intervals, orange where wholly worse than the dashed line of all cases.",
    metric.lower_is_better && "Lower is better.",
    data.unit && `Intervals count each ${data.unit} once, since its cases are not independent.`,
    map.length > 0 && !apart && "Cells are each scorer's mean: the more orange, the worse.",
    by === "tool" && "A tool's rate mostly tells which cases call it.",
    within.length > 0 && "“Within a case” is how many points more often an attempt passed with the tool than without.",
    data.more_groups > 0 && `${count(data.more_groups, "smaller group")} left out.`,
    data.more_scorers > 0 && `${count(data.more_scorers, "scorer")} left out.`,
  ];
  return [
    [table("", [metricColumns(metric), ...within, ...(apart ? [] : map)]), foot, h(".soft.small.facts", notes.filter(Boolean).join(" "))],
    apart && section("Scorers", "each one's mean: the more orange, the worse", table(".map", map)),
  ];
}

function metricColumns(metric) {
  const { scorer, overall, cells, ticks } = metric;
  const figures = (cell) => [
    h("td.soft", number(cell?.[CASES] ?? 0)),
    h("td", h("b", cell?.[SHOWN] ?? "–")),
    h("td.plot", cell && range(cell[MEAN], cell[LOW], cell[HIGH], overall[MEAN], atBest(cell, metric) < merit(overall, metric) ? "bad" : "")),
    h("td.soft.wide", cell?.[INTERVAL]),
  ];
  const axis = h(".axis", ticks.map((tick) => h("span", tick)));
  const head = [h("th", "cases"), h("th", scorer == null ? "passed" : "mean"), h("th.plot", axis), h("th.wide", "95% interval")];
  return { head, group: (at) => figures(cells[at]), all: figures(overall) };
}

function heatColumn(metric, go) {
  const { scorer, overall, cells } = metric;
  const words = scorer.slice(0, 80).split(/(?<=[_:])/).map((word) => [word, h("wbr")]);
  return {
    head: h("th.heat", h("", { title: scorer }, words)),
    group: (at) => heat(metric, cells[at], go(at, scorer)),
    all: h("td.heat.small", overall?.[SHOWN] ?? "–"),
  };
}

function heat(metric, cell, onclick) {
  if (!cell) return h("td.heat.soft", { title: "Does not apply" }, "–");
  const background = `color-mix(in srgb, var(--bad) ${Math.round(62 * (1 - merit(cell, metric)))}%, var(--wash))`;
  const title = `${metric.scorer}: ${cell[SHOWN]} (${cell[INTERVAL]}) over ${count(cell[CASES], "case")}`;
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
