// The changes to cases made so far, and how to keep them.
import { count, fill, h } from "../dom.js";
import { editCases } from "../editing.js";
import { clipped, empty, section, textBox } from "../parts.js";
import { oneAtATime } from "../transport.js";

const IN_PYTHON = [
  'explorer.cases.save("cases.jsonl")  # every case, with these edits',
  "results.rescore(cases=explorer.cases)  # grade the same answers again",
  'ae.load_cases("regressions.jsonl").add(explorer.collected).save("regressions.jsonl")',
];

export function view(app) {
  const element = h(".sheet");
  const edits = () => app.state.get("edits") ?? {};

  async function download(which) {
    const { name, text } = await app.ask({ op: "case_file", edits: edits(), which });
    const href = URL.createObjectURL(new Blob([text], { type: "application/jsonl" }));
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  function row({ row: at, case: id, input, expected, tags, collected }) {
    const undo = h("button.link.small", { "aria-label": `Undo the edits of case ${id}`, onclick: () => editCases(app, [at], { expected: null, tags: [], collected: false }) }, "Undo");
    const changes = [expected && `Reference: ${expected[0]} → ${expected[1]}`, tags.length > 0 && `Tags added: ${tags.join(", ")}`, collected && "In the set"];
    return h(".score", h(".line", h("b.clip", `Case ${id}`), clipped(input, ".grow.soft"), undo), changes.map((text) => text && h(".small.sentence", h("bdi", text))));
  }

  async function draw() {
    const { rows } = await app.ask({ op: "edited", edits: edits() });
    if (!rows.length) return fill(element, empty("No edits yet", "Open a trial to correct its reference, tag its case, or add it to a set."));
    const collected = rows.filter((item) => item.collected).length;
    const button = (label, which) => h("button.button", { onclick: () => download(which).catch(app.report) }, label);
    const buttons = h(".line.wrap", button("Download all cases, edited", "cases"), collected > 0 && button(`Download the set of ${count(collected, "case")}`, "collected"));
    const inNotebook = app.overview.labeller != null;
    fill(
      element,
      section("Keep them", `they are only in this ${inNotebook ? "widget" : "browser"}: no file or run has changed`, buttons, inNotebook && h(".facts", textBox(IN_PYTHON.join("\n"), ".mono"))),
      section("Edits", count(rows.length, "case"), h(".box", rows.map(row))),
    );
  }

  return { element, update: oneAtATime(draw, app.report) };
}
