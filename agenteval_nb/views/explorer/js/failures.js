// The trials that meet the filters, and the detail of one.
import { browser } from "./browser.js";
import { fill, h, number } from "./dom.js";
import { STATUSES, clipped, empty, mark, searchBox, select } from "./parts.js";
import { chosen } from "./state.js";
import { trialDetail } from "./trial.js";

const NARROWING = ["search", "tag", "scorer", "group", "slice", "where"];
const CLEARED = { status: "failures", search: "", tag: null, scorer: null, group: null, slice: null, where: {}, trial_id: null };

/** Go to the trials that meet only these filters. */
export function showTrials(app, filters) {
  app.state.set({ ...CLEARED, ...filters, view: "failures" });
}

export function failuresView(app) {
  const { state, overview } = app;
  const tools = toolbar(app);
  let full = null;
  const list = browser(app, {
    noun: "trial",
    query: () => ({ op: "trials", ...chosen(state, ["status", "sort", ...NARROWING]) }),
    row,
    nothing: () => nothing(app),
    wanted: () => state.get("trial_id"),
    want: (id) => state.set({ trial_id: id }),
    variant: () => full,
    async detail(id) {
      const showAll = () => {
        full = id;
        list.update();
      };
      const trial = await app.ask({ op: "trial", id, full: full === id || null });
      const onFull = overview.offline || full === id ? null : showAll;
      return trialDetail(trial, { onTag: (tag) => state.set({ tag }), onFull });
    },
  });
  return {
    element: h("", tools.element, list.element),
    keys: { ...list.keys, "/": () => tools.search.focus() },
    hint: [["↑", "↓", "move"], ["/", "search"]],
    update() {
      tools.update();
      return list.update().then(tools.loadGroupsIfQuick);
    },
  };
}

function row(item) {
  return [
    h(".line", mark(item.status), clipped(item.input, ".grow"), item.figure && h("span.fixed.small", item.figure)),
    h(".under.line.soft", clipped(item.why, ".grow"), clipped(item.case + (item.attempt ? `, attempt ${item.attempt}` : ""), ".id")),
  ];
}

function nothing(app) {
  const button = (label, filters) => h("button.button", { onclick: () => showTrials(app, filters) }, label);
  if (Object.keys(chosen(app.state, NARROWING)).length || app.state.get("status") !== "failures") {
    const widen = app.state.get("status") === "all" ? null : h("button.button", { onclick: () => app.state.set({ status: "all" }) }, "Look in all trials");
    return empty("Nothing matches", "No trial meets all of these filters.", [widen, button("Clear filters", {})]);
  }
  return empty("No failures", "No trial failed, crashed or timed out.", button("Show all trials", { status: "all" }));
}

function toolbar(app) {
  const { state, overview } = app;
  const filter = (name, label, options) => select(label, options, (value) => state.set({ [name]: value }));
  const counted = ([value, total], label = value) => [value, `${label} (${number(total)})`];
  const words = { failures: "Failures", all: "All trials" };
  const anyGroup = [null, "Any failure group"];
  const search = searchBox("Search inputs, outputs and steps", (text) => state.set({ search: text }));
  const selects = {
    status: filter("status", "Status", overview.statuses.map((pair) => counted(pair, words[pair[0]] ?? STATUSES[pair[0]].join(" ")))),
    tag: filter("tag", "Tag", [[null, "Any tag"], ...overview.tags.map((name) => [name, name])]),
    scorer: filter("scorer", "Failed scorer", [[null, "Any scorer"], ...overview.scorers.map((name) => [name, `✗ ${name}`])]),
    group: filter("group", "Failure group", [anyGroup]),
    sort: filter("sort", "Sort", overview.sorts),
  };
  selects.tag.hidden = !overview.tags.length;
  selects.scorer.hidden = !overview.scorers.length;
  selects.group.hidden = !overview.failures;
  const chips = h("span", { style: { display: "contents" } });
  const chip = (text, cleared) =>
    h("button.button.on", { title: "Remove this filter", style: { maxWidth: "100%" }, onclick: () => state.set(cleared) }, clipped(text), "×");

  let grouped = !overview.failures;
  async function loadGroups() {
    if (grouped) return;
    grouped = true;
    const { groups } = await app.ask({ op: "groups" });
    selects.group.offer([anyGroup, ...groups.map((pair) => counted(pair))]);
    selects.group.show(state.get("group") || null);
  }
  selects.group.onpointerenter = selects.group.onfocus = () => loadGroups().catch(app.report);

  return {
    element: h(".toolbar.line.wrap", search, Object.values(selects), chips),
    search,
    loadGroupsIfQuick: () => overview.failures <= 5000 && loadGroups().catch(app.report),
    update() {
      search.show(state.get("search") ?? "");
      for (const [name, element] of Object.entries(selects)) element.show(state.get(name) || null);
      const where = Object.entries(state.get("where") ?? {}).map(([column, value]) => `${column}: ${value}`);
      fill(chips, state.get("slice") && chip(state.get("slice"), { slice: null }), where.length > 0 && chip(where.join(", "), { where: {} }));
    },
  };
}
