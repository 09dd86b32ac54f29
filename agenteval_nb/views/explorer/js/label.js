// Labelling trials drawn at random, with the scorer's verdict hidden, and what the labels say of the scorer.
import { count, fill, h, number } from "./dom.js";
import { clipped, empty, range, section, select } from "./parts.js";
import { trialDetail } from "./trial.js";

export function labelView(app) {
  const [pane, tally, saved] = [h(".pane"), h(".tally"), h("span.soft.small.fixed", { role: "status" })];
  const note = h("input", { placeholder: "Note, saved with the verdict (n)", "aria-label": "Note", dir: "auto" });
  const [seen, skipped, drafts] = [[], new Set(), new Map()];
  let [scorer, trial, label, busy, started] = [null, null, null, false, false];

  // A note waits for its trial's verdict. If there is one already, it is saved at once.
  note.addEventListener("input", () => trial && drafts.set(trial.id, note.value));
  note.addEventListener("change", () => label && save(label.passed).catch(app.report));

  async function save(passed) {
    const { id } = trial;
    await app.ask({ op: "label", id, passed, note: note.value });
    fill(saved, `Saved trial ${id}: ${passed ? "pass" : "fail"}`);
  }

  // A key pressed before the next trial is on screen is dropped: it would label one that nobody has read.
  const act = (work) => async (event) => {
    if (busy || event?.repeat) return;
    busy = true;
    await work().catch(app.report);
    busy = false;
  };

  async function draw(id) {
    const reply = await app.ask({ op: "draw", scorer, skipped: [...skipped], id });
    ({ scorer, trial, label } = reply);
    note.value = drafts.get(trial?.id) ?? label?.note ?? "";
    if (reply.label) fill(saved, `Labelled ${reply.label.passed ? "pass" : "fail"}`);
    const done = empty("Nothing left to label", skipped.size ? `${count(skipped.size, "trial")} skipped.` : "Every trial has a label.");
    fill(pane, trial ? trialDetail(trial) : done);
    pane.scrollTop = 0;
    const menu = select("Scorer", reply.scorers.map((name) => [name, name]), (name) => act(() => ((scorer = name), draw()))());
    menu.selectedIndex = reply.scorers.indexOf(scorer);
    fill(tally, figures(reply.tally, scorer, menu));
  }

  const verdict = (passed) =>
    act(async () => {
      if (!trial) return;
      await save(passed);
      seen.push(trial.id);
      await draw();
    });
  const skip = act(async () => {
    if (!trial) return;
    skipped.add(trial.id);
    seen.push(trial.id);
    fill(saved);
    await draw();
  });
  const back = act(async () => {
    if (!seen.length) return;
    skipped.delete(seen.at(-1));
    fill(saved);
    await draw(seen.pop());
  });

  const keys = { p: verdict(true), f: verdict(false), s: skip, b: back, n: () => note.focus() };
  const button = (classes, label, key) => h(`button.button${classes}`, { onclick: keys[key] }, label, h("kbd", key));
  const buttons = [button(".verdict.good", "✓ Pass", "p"), button(".verdict.bad", "✗ Fail", "f"), button("", "Skip", "s"), button("", "Back", "b")];
  return {
    element: h("", h(".toolbar.line.wrap", buttons, note, saved), h(".split.labelling", pane, tally)),
    keys,
    update: () => started || ((started = true), act(draw)()),
  };
}

function figures(tally, scorer, menu) {
  const labelled = section("Labelled", "", h(".figure", number(tally.labelled)), h(".soft.small", "Drawn at random, with the verdict hidden. Saved at once if the run has a database, and otherwise by save()."));
  if (scorer == null) return labelled;
  const { corrected, judged, matrix } = tally;
  const cell = (verdict, label) => h(verdict !== label && matrix[verdict][label] ? "td.ink.bad" : "td", number(matrix[verdict][label]));
  const row = (name, verdict) => h("tr", h("td", name), cell(verdict, 1), cell(verdict, 0));
  const estimate = corrected
    ? [h("", h("span.figure", corrected.shown), h("span.soft", ` 95% interval ${corrected.interval}`)), range(...corrected.range, judged[0])]
    : [h(".figure", "–"), h(".soft.small", "Needs a label on a trial of each verdict.")];
  return [
    section("Checking the scorer", "", menu),
    labelled,
    section(
      "Agreement",
      "",
      h("", h("span.figure", tally.agreement), tally.kappa && h("span.soft", ` kappa ${tally.kappa}`)),
      h("table.table.small", h("tr", h("th"), h("th", "you: pass"), h("th", "you: fail")), row("scorer: pass", 1), row("scorer: fail", 0)),
    ),
    section("Corrected pass rate", "", estimate, clipped(`The scorer alone says ${judged[1]}.`, ".soft.small")),
  ];
}
