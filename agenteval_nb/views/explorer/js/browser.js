// A paged list beside the detail of its chosen row, moved through by mouse or keys.
import { fill, h } from "./dom.js";
import { pager } from "./parts.js";
import { oneAtATime } from "./transport.js";

/**
 * `view` gives: `noun`; `query()`, the request for the list; `row(item)`; `nothing()`, for an empty list;
 * `wanted()` and `want(id)`, the chosen row's id; `detail(id, item)`, a promise of the pane's content;
 * and optionally `variant()`, whose change also redraws the pane.
 */
export function browser(app, view) {
  const rows = h(".rows", { role: "listbox", "aria-label": `${view.noun}s` });
  const foot = h("");
  const pane = h(".pane");
  const element = h(".split", h(".side", rows, foot), pane);
  let page = { rows: [], total: 0, offset: 0, size: 1 };
  let [query, listed, opened, offset, landing] = [null, null, null, 0, 0];

  const current = () => view.wanted() ?? page.rows[0]?.id;

  async function list() {
    const asked = JSON.stringify(view.query());
    const refiltered = query !== null && asked !== query;
    if (refiltered) offset = 0;
    query = asked;
    const key = `${offset} ${asked}`;
    if (key === listed) return;
    const wanted = view.wanted();
    page = await app.ask({ ...view.query(), offset });
    const moved = listed !== null;
    listed = key;
    const row = (item) => h(".row", { role: "option", onclick: () => choose(item.id) }, view.row(item));
    fill(rows, page.total ? page.rows.map(row) : view.nothing());
    fill(foot, pager(page, view.noun, turn));
    rows.scrollTop = 0;
    if (moved && wanted === view.wanted() && !page.rows.some((item) => item.id === wanted)) {
      view.want(landing ? page.rows.at(landing).id : null);
    }
    landing = 0;
  }

  async function open() {
    const id = current();
    element.classList.toggle("ae-bare", id == null);
    page.rows.forEach((item, at) => rows.children[at].setAttribute("aria-selected", item.id === id));
    const key = `${id} ${view.variant?.()}`;
    if (id == null || key === opened) return;
    reveal(rows.querySelector('[aria-selected="true"]'));
    fill(pane, await view.detail(id, page.rows.find((item) => item.id === id)).catch((error) => h(".empty", error.message)));
    pane.scrollTop = 0;
    opened = key;
  }

  function reveal(row) {
    if (!row) return;
    rows.scrollTop = Math.min(row.offsetTop, Math.max(rows.scrollTop, row.offsetTop + row.offsetHeight - rows.clientHeight));
  }

  const update = oneAtATime(() => list().then(open), app.report);

  function choose(id) {
    view.want(id);
    update();
  }

  function turn(to, end = 0) {
    if (to < 0 || to >= page.total) return;
    [offset, landing] = [to, end];
    update();
  }

  function move(by) {
    const at = page.rows.findIndex((item) => item.id === current()) + by;
    if (page.rows[at]) choose(page.rows[at].id);
    else turn(page.offset + by * page.size, by < 0 ? -1 : 0);
  }

  const keys = {
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    j: () => move(1),
    k: () => move(-1),
    ArrowRight: () => turn(page.offset + page.size),
    ArrowLeft: () => turn(page.offset - page.size),
  };
  return { element, update, keys, rows };
}
