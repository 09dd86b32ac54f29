// Everyone's labels: to correct or remove one, and to settle a trial on which people differ.
import { browser } from "../browser.js";
import { fill, h } from "../dom.js";
import { labeller, personOf, saveLabel, verdictOf, withName } from "../labeller.js";
import { clipped, empty, mark, section, select } from "../parts.js";
import { trialDetail } from "../trial.js";

const SHOWN = [["all", "All labelled trials"], ["mine", "Labelled by me"], ["disputed", "People differ"], ["unsettled", "Evenly split"]];
const markOf = (passed) => mark(passed == null ? "tie" : passed ? "passed" : "failed");

export function view(app) {
  const { state } = app;
  const status = h("span.soft.small", { role: "status" });
  const show = () => SHOWN.find(([name]) => name === state.get("show"))?.[0] ?? "all";
  const menu = select("Show", SHOWN, (name) => state.set({ show: name }));
  const update = () => (list.refresh(), list.update());

  async function remove(id, by) {
    await app.ask({ op: "unlabel", id, by });
    fill(status, `Removed the label of trial ${id} by ${personOf(by)}`);
  }

  function labels({ id, labels: given }) {
    const once = (work) => (event) => event.detail < 2 && work().then(update, app.report);
    const note = h("input", { placeholder: "Your note", "aria-label": "Note", dir: "auto", value: given.find(({ by }) => by === labeller(app))?.note });
    const row = ({ by, passed, note: text, when }) =>
      h(
        ".score",
        h(".line", markOf(passed), clipped(personOf(by)), clipped(when, ".grow.soft.small"), h("button.link.small", { "aria-label": `Remove the label by ${personOf(by)}`, onclick: once(() => remove(id, by)) }, "Remove")),
        text && h(".reason.small", { dir: "auto" }, text),
      );
    const button = (tone, text, passed) => h(`button.button.verdict.${tone}`, { onclick: once(() => saveLabel(app, status, id, passed, note.value)) }, text);
    const own = h(".facts.line.wrap", button("good", "✓ Pass", true), button("bad", "✗ Fail", false), note);
    return section("Labels", `the majority counts; you are ${labeller(app)}`, h(".box", given.map(row)), own);
  }

  const list = browser(app, {
    noun: "labelled trial",
    name: "labelled",
    query: () => ({ op: "labelled", show: show(), by: labeller(app) }),
    row: (item) => [
      h(".line", markOf(item.verdict), clipped(item.input, ".grow")),
      h(".under.line.soft", clipped(item.labels.map(({ by, passed }) => `${personOf(by)}: ${verdictOf(passed)}`).join(", "), ".grow"), clipped(item.case, ".id")),
    ],
    nothing: () => (["all", "mine"].includes(show()) ? empty("No labels yet", "Give some in the Label view.") : empty("Nothing to settle", "No labelled trial is of this kind.")),
    variant: (item) => JSON.stringify([labeller(app), item?.labels]),
    detail: async (id, item, whole) => trialDetail(await app.ask({ op: "trial", id, blind: true, full: whole.full }), { ...whole, top: labels(item) }),
  });
  return withName(app, {
    ...list,
    element: h("", h(".toolbar.line.wrap", menu, status), list.element),
    update: () => (menu.show(show()), update()),
  });
}
