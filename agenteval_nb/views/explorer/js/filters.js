// The filters of a run's trials and of a comparison's cases, and going from one view to a filtered list.
import { count, h } from "./dom.js";
import { clipped } from "./parts.js";

export const TRIAL_FILTERS = { status: "failures", search: "", tag: null, scorer: null, group: null, slice: null, where: {}, cell: null };
export const CASE_FILTERS = { change: "all", search: "", tag: null, where: {} };

/** Go to the trials that meet only these filters. */
export function showTrials(app, filters) {
  app.state.set({ ...TRIAL_FILTERS, trial_id: null, ...filters, view: "failures" });
}

/** Go to the changed cases that meet only these filters. */
export function showCases(app, filters) {
  app.state.set({ ...CASE_FILTERS, case: null, ...filters, view: "cases" });
}

export const groupFilter = (by, label) => (by === "tag" ? { tag: label } : { where: { [by]: label } });

/** A button that removes it for each filter that has no menu. */
export function filterChips(state) {
  const chip = (text, cleared) =>
    text && h("button.button.on", { title: "Remove this filter", style: { maxWidth: "100%" }, onclick: () => state.set(cleared) }, clipped(text), "×");
  const where = Object.entries(state.get("where") ?? {}).map(([column, value]) => `${column}: ${value}`);
  const cell = state.get("cell");
  return [chip(state.get("slice"), { slice: null }), chip(where.join(", "), { where: {} }), chip(cell && `expected ${cell[0]}, answered ${cell[1]}`, { cell: null })];
}

/** What a saved file could not look in, so that an empty list is not taken for the whole answer. */
export function unsearched({ left_out, cut }, noun) {
  const parts = [left_out > 0 && `lacks ${count(left_out, noun)}`, cut > 0 && `holds only part of the text of ${count(cut, noun)}`].filter(Boolean);
  return parts.length > 0 && `This file ${parts.join(" and ")}, so the run itself may have more.`;
}
