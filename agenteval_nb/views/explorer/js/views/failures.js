// The trials that meet the filters, and the detail of one.
import { browser } from "../browser.js";
import { fill, h, number } from "../dom.js";
import { canEdit, caseEditor, editCases } from "../editing.js";
import { TRIAL_FILTERS, filterChips, showTrials, unsearched } from "../filters.js";
import { STATUSES, clipped, empty, mark, searchBox, select } from "../parts.js";
import { chosen } from "../state.js";
import { trialDetail } from "../trial.js";

const FILTERS = Object.keys(TRIAL_FILTERS);

export function view(app) {
  const { state } = app;
  const tools = toolbar(app);
  let editor = null;
  const list = browser(app, {
    noun: "trial",
    name: "trial_id",
    anyId: true,
    query: () => ({ op: "trials", ...chosen(state, [...FILTERS, "sort"]) }),
    row,
    nothing: (page) => nothing(app, page),
    async detail(id, _, whole) {
      const trial = await app.ask({ op: "trial", id, full: whole.full });
      editor = canEdit(app) ? caseEditor(app, trial) : null;
      return trialDetail(trial, { ...whole, onTag: (tag) => state.set({ tag }), top: editor?.element });
    },
  });
  return {
    element: h("", tools.element, list.element),
    keys: { ...list.keys, "/": () => tools.search.focus() },
    hint: [...list.hint, ["/", "search"]],
    pin: list.pin,
    refresh: () => (tools.offer(), list.refresh()),
    update() {
      tools.update();
      editor?.draw();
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

function nothing(app, page) {
  const button = (label, filters) => h("button.button", { onclick: () => showTrials(app, filters) }, label);
  const { status, ...narrowing } = chosen(app.state, FILTERS);
  if (Object.keys(narrowing).length || status !== "failures") {
    const widen = status === "all" ? null : h("button.button", { onclick: () => app.state.set({ status: "all" }) }, "Look in all trials");
    const [caveat, actions] = [unsearched(page, "trial"), [widen, button("Clear filters", {})]];
    return caveat ? empty("Not found in this file", caveat, actions) : empty("Nothing matches", "No trial meets all of these filters.", actions);
  }
  return empty("No failures", "No trial failed, crashed or timed out.", button("Show all trials", { status: "all" }));
}

function toolbar(app) {
  const { state } = app;
  const filter = (name, label) => select(label, [], (value) => state.set({ [name]: value }));
  const counted = (value, label, total) => [value, `${label} (${number(total)})`];
  const words = { failures: "Failures", all: "All trials" };
  const anyGroup = [null, "Any failure group"];
  const search = searchBox("Search inputs, outputs and steps", state);
  const selects = { status: filter("status", "Status"), tag: filter("tag", "Tag"), scorer: filter("scorer", "Failed scorer"), group: filter("group", "Failure group"), sort: filter("sort", "Sort") };
  const chips = h("span", { style: { display: "contents" } });
  const addAll = async () => editCases(app, (await app.ask({ op: "case_rows", ...chosen(state, FILTERS) })).rows, { collected: true });
  const collect = canEdit(app) && h("button.button", { title: "Add the cases of all listed trials to the set", onclick: () => addAll().then(() => state.set({ view: "edits" }), app.report) }, "Add all to set");
  let grouped;

  function offer() {
    const { statuses, tags, scorers, sorts, failures } = app.overview;
    selects.status.offer(statuses.map(([name, total]) => counted(name, words[name] ?? STATUSES[name].join(" "), total)));
    selects.tag.offer([[null, "Any tag"], ...tags.map((name) => [name, name])]);
    selects.scorer.offer([[null, "Any scorer"], ...scorers.map((name) => [name, `✗ ${name}`])]);
    selects.sort.offer(sorts);
    if (!selects.group.length) selects.group.offer([anyGroup]);
    [selects.tag.hidden, selects.scorer.hidden, selects.group.hidden, grouped] = [!tags.length, !scorers.length, !failures, !failures];
  }

  async function loadGroups() {
    if (grouped) return;
    grouped = true;
    const { groups } = await app.ask({ op: "groups" });
    selects.group.offer([anyGroup, ...groups.map(([description, total], id) => counted(id, description, total))]);
    selects.group.show(state.get("group"));
  }

  offer();
  selects.group.onpointerenter = selects.group.onfocus = () => loadGroups().catch(app.report);
  return {
    element: h(".toolbar.line.wrap", search, Object.values(selects), chips, collect),
    search,
    offer,
    loadGroupsIfQuick: () => (app.overview.failures <= 5000 || state.get("group") != null) && loadGroups().catch(app.report),
    update() {
      search.show();
      for (const [name, element] of Object.entries(selects)) element.show(chosen(state, [name])[name] ?? null);
      fill(chips, filterChips(state));
    },
  };
}
