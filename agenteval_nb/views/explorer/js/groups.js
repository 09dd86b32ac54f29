// What the tables of groups have in common, in a run and in a comparison.
import { h } from "./dom.js";
import { pager } from "./parts.js";

export const GROUPS_PER_PAGE = 15;

/** A table's row that can be clicked, or reached by keyboard through its label. */
export function groupRow(label, onclick, ...cells) {
  const name = onclick ? h("button.clip", { title: label }, h("bdi", label)) : h("b.clip", label);
  return h(onclick ? "tr.pick" : "tr", { onclick }, h("td", name), cells);
}

/** The page of some groups that the state names, and its pager. */
export function paged(items, state) {
  const [from, size] = [Math.floor(state.get("from")), GROUPS_PER_PAGE];
  const offset = from > 0 && from < items.length ? from : 0;
  const go = (to) => state.set({ from: to || null });
  return [items.slice(offset, offset + size), items.length > size && pager({ total: items.length, offset, size }, "group", go)];
}

/** The column to group by: the state's, if the run has it. */
export function groupedBy({ state, overview }) {
  return overview.columns.find((name) => name === state.get("by")) ?? overview.columns[0];
}
