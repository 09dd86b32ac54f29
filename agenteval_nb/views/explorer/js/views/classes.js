// The confusion matrix. Each cell opens its trials.
import { count, fill, h, number } from "../dom.js";
import { showTrials } from "../filters.js";
import { clipped } from "../parts.js";

export function view(app) {
  const element = h(".sheet");

  function row({ expected, answered, counts, classes }, at) {
    const total = counts[at].reduce((sum, one) => sum + one, 0);
    const cell = (trials, column) => {
      if (!trials) return h("td.heat.soft", "·");
      const names = [expected[at], answered[column]];
      const background = `color-mix(in srgb, var(--${names[0] === names[1] ? "good" : "bad"}) ${Math.round(10 + (52 * trials) / total)}%, var(--wash))`;
      const title = `Expected ${names[0]}, answered ${names[1]}: ${count(trials, "trial")}`;
      return h("td.heat", h("button", { title, "aria-label": title, style: { background }, onclick: () => showTrials(app, { status: "all", cell: names }) }, number(trials)));
    };
    return h("tr", h("td", clipped(expected[at])), counts[at].map(cell), classes[at].map((words) => h("td", words)), h("td.soft", number(total)));
  }

  async function draw() {
    const data = await app.ask({ op: "confusion" });
    const head = h("tr", h("th", "expected ↓ answered →"), data.answered.map((name) => h("th.heat", h("", { title: name }, h("bdi", name)))), ["precision", "recall", "F1", "trials"].map((name) => h("th", name)));
    const table = h("table.table.matrix", h("thead", head), h("tbody", data.expected.map((_, at) => row(data, at))));
    fill(element, h(".scroll", table), h(".soft.small.facts", `${data.summary} Click a cell to see its trials.`));
  }

  return { element, update: () => element.firstChild || draw().catch(app.report) };
}
