// A paged list beside the detail of its chosen row, moved through by mouse or keys.
import { fill, h } from "./dom.js";
import { unsearched } from "./filters.js";
import { pager } from "./parts.js";
import { oneAtATime } from "./transport.js";

/**
 * `view` gives: `noun`; `name`, under which the state holds the chosen row's id; `query()`, the request for
 * the list; `row(item)`; `nothing(page)`, for an empty list; `detail(id, item, whole)`, a promise of the pane's
 * content; and optionally `variant()`, whose change also redraws the pane, and `anyId`, if `detail` needs no item.
 * `whole` has `full`, true once all of a long trial was asked for, and `onFull` to ask for it.
 */
export function browser(app, view) {
  const rows = h(".rows", { role: "listbox", "aria-label": `${view.noun}s` });
  const foot = h("");
  const pane = h(".pane");
  const element = h(".split", h(".side", rows, foot), pane);
  let page = { rows: [], total: 0, offset: 0, size: 1 };
  let [query, listed, opened, seen, full, offset, landing, stale] = [null, null, null, null, null, 0, 0, false];

  const wanted = () => app.state.get(view.name);
  const want = (id, minor) => app.state.set({ [view.name]: (seen = id) }, minor);
  const itemOf = (id) => page.rows.find((item) => item.id === id);
  const current = () => (view.anyId || itemOf(wanted()) ? wanted() : null) ?? page.rows[0]?.id;

  async function list() {
    const [asked, id] = [JSON.stringify(view.query()), wanted()];
    const refiltered = asked !== query;
    if (refiltered) offset = 0;
    // A row that was chosen elsewhere, as by a link, by Back or from Python, brings its page with it.
    const holding = id !== seen && (refiltered || !itemOf(id)) ? id : null;
    if (`${offset} ${asked}` === listed && holding == null && !stale) return void (seen = id);
    const [before, inPlace] = [listed, stale && !refiltered];
    const reading = inPlace ? current() : null;
    [query, listed, stale] = [asked, null, false];
    page = await app.ask({ ...view.query(), offset, holding: holding ?? reading });
    app.report(null);
    [offset, seen] = [page.offset, id];
    listed = `${offset} ${asked}`;
    const row = (item) => h(".row", { role: "option", onclick: () => want(item.id) }, view.row(item));
    const [scrolled, caveat] = [rows.scrollTop, page.total > 0 && view.query().search && unsearched(page, view.noun)];
    fill(rows, page.total ? page.rows.map(row) : view.nothing(page));
    fill(foot, caveat && h(".pager.soft", caveat), pager(page, view.noun, turn));
    rows.scrollTop = inPlace ? scrolled : 0;
    if (id !== wanted()) return;
    if (inPlace && id == null && itemOf(reading) && reading !== page.rows[0].id) want(reading, true);
    else if (before !== null && holding == null && !itemOf(id)) want(landing ? page.rows.at(landing).id : null, true);
    landing = 0;
  }

  async function open() {
    const id = current();
    element.classList.toggle("ae-bare", id == null);
    page.rows.forEach((item, at) => rows.children[at].setAttribute("aria-selected", item.id === id));
    const key = `${id} ${full === id} ${view.variant?.(itemOf(id))}`;
    if (id == null || key === opened) return;
    reveal(rows.querySelector('[aria-selected="true"]'));
    const whole = { full: full === id || null, onFull: () => ((full = id), update()) };
    opened = key;
    fill(pane, await view.detail(id, itemOf(id), whole).catch((error) => ((opened = null), h(".empty", error.message))));
    pane.scrollTop = 0;
  }

  function reveal(row) {
    if (!row) return;
    rows.scrollTop = Math.min(row.offsetTop, Math.max(rows.scrollTop, row.offsetTop + row.offsetHeight - rows.clientHeight));
  }

  const update = oneAtATime(() => list().then(open), app.report);

  function turn(to, end = 0) {
    if (to < 0 || to >= page.total) return;
    [offset, landing] = [to, end];
    update().then(() => offset > 0 && pin());
  }

  function move(by) {
    const at = page.rows.findIndex((item) => item.id === current()) + by;
    if (page.rows[at]) want(page.rows[at].id, true);
    else turn(page.offset + by * page.size, by < 0 ? -1 : 0);
  }

  const pin = () => want(current() ?? null, true);
  const keys = {
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    j: () => move(1),
    k: () => move(-1),
    ArrowRight: () => turn(page.offset + page.size),
    ArrowLeft: () => turn(page.offset - page.size),
  };
  return { element, update, keys, rows, pin, refresh: () => (stale = true), hint: [["↑", "↓", "move"]] };
}
