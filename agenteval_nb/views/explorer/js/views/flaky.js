// Cases that both passed and failed: a grid of their attempts, and two attempts side by side.
import { browser } from "../browser.js";
import { h } from "../dom.js";
import { pairDetail } from "../pair.js";
import { STATUSES, clipped, empty } from "../parts.js";

export function view(app) {
  function pairOf(item) {
    const picked = app.state.get("pair");
    return picked?.length === 2 && picked.every?.((id) => item.attempts.some(([own]) => own === id)) ? picked : item.pair;
  }

  function cell(item, [id, attempt, status]) {
    const label = `Attempt ${attempt}: ${STATUSES[status][1]}`;
    const onclick = (event) => {
      event.stopPropagation();
      const [passing, failing] = app.overview.offline ? item.pair : pairOf(item); // a file holds only these pairs
      app.state.set({ case: item.id, pair: status === "passed" ? [id, failing] : [passing, id] });
    };
    return h(`button.mark.${status}`, { title: label, "aria-label": label, "data-trial": id, onclick }, STATUSES[status][0]);
  }

  const list = browser(app, {
    noun: "flaky case",
    name: "case",
    query: () => ({ op: "flaky" }),
    row: (item) =>
      h(
        ".line",
        h(".grow", clipped(item.input), clipped(`Case ${item.case} · ${item.passed} of ${item.decided} passed`, ".soft.small")),
        h(".attempts", item.attempts.map((attempt) => cell(item, attempt))),
      ),
    nothing: () =>
      app.overview.attempts > 1
        ? empty("No flaky cases", "Each case's attempts all passed or all failed.")
        : empty("Each case ran once", "Run with attempts=3 to see which cases pass only sometimes."),
    variant: (item) => item && pairOf(item),
    async detail(_, item, whole) {
      const ids = pairOf(item);
      for (const button of list.rows.querySelectorAll("[data-trial]")) button.setAttribute("aria-pressed", ids.includes(+button.dataset.trial));
      const requests = [{ op: "pair", left: ids[0], right: ids[1] }, ...ids.map((id) => ({ op: "trial", id }))];
      const [pair, ...trials] = await Promise.all(requests.map((request) => app.ask({ ...request, full: whole.full })));
      return pairDetail(null, pair, trials, trials.map((trial) => `Attempt ${trial.attempt}`), whole);
    },
  });
  const guide = "Each square is an attempt. Click one to set it beside an attempt with the other outcome.";
  const any = app.overview.views.some(([name, , total]) => name === "flaky" && total);
  return { ...list, element: h("", any && h(".toolbar.soft.small", guide), list.element) };
}
