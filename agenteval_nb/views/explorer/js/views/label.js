// Labelling trials drawn at random, with the scorer's verdict hidden, and what the labels say of the scorer.
import { count, fill, h, number } from "../dom.js";
import { labeller, personOf, saveLabel, verdictOf, withName } from "../labeller.js";
import { clipped, empty, range, section, select } from "../parts.js";
import { kept } from "../state.js";
import { trialDetail } from "../trial.js";

const DEALS = [["new", "Trials without a label"], ["second", "Second opinions"]];

export function view(app) {
  const [pane, tally, status] = [h(".pane"), h(".tally"), h("span.soft.small", { role: "status" })];
  const note = h("input", { placeholder: "Note, saved with the verdict (n)", "aria-label": "Note", dir: "auto" });
  const [seen, skipped] = [[], new Set()];
  let [deal, scorer, trial, label, drawnFor, busy] = ["new", null, null, null, null, false];
  let undisturbed = false; // a run that gets further does not redraw the trial being read
  let noting = Promise.resolve();

  // A note waits in this browser for its trial's verdict. If there is one already, it is saved at once.
  const drafts = () => kept(`notes ${app.overview.id} ${labeller(app)}`);
  let notes = drafts();
  const setDraft = (id, text) => notes.set({ ...notes.get(), [id]: text || undefined });
  note.addEventListener("input", () => trial && setDraft(trial.id, note.value));
  note.addEventListener("change", () => label && (noting = save(label.passed)));

  async function save(passed) {
    const { id } = trial;
    const saved = await saveLabel(app, status, id, passed, note.value);
    if (saved) setDraft(id, "");
    return saved;
  }

  // What comes before the next trial is on screen is dropped, as is a double click's second half: nobody has read it.
  const act = (work) => async (event) => {
    if (busy || event?.repeat || event?.detail > 1) return;
    busy = true;
    await noting.then(work).catch(app.report);
    busy = false;
  };

  async function draw(id) {
    const reply = await app.ask({ op: "draw", by: labeller(app), deal, scorer, skipped: [...skipped], id });
    app.report(null);
    ({ trial, label } = reply);
    [scorer, drawnFor] = [reply.scorer ?? false, labeller(app)];
    note.value = notes.get()?.[trial?.id] ?? label?.note ?? "";
    for (const control of [note, ...buttons.slice(0, 3)]) control.disabled = !trial;
    if (label) fill(status, `You labelled this ${verdictOf(label.passed)}`);
    fill(pane, trial ? trialDetail(trial) : finished(reply.tally));
    pane.scrollTop = 0;
    fill(tally, side(reply));
  }

  function finished({ labelled, total }) {
    const again = skipped.size > 0 && h("button.button", { onclick: act(() => (skipped.clear(), draw())) }, `Go back to ${count(skipped.size, "skipped trial")}`);
    const words = deal === "second" ? "No trial that others labelled is waiting for your opinion." : `${number(labelled)} of ${count(total, "trial")} ${labelled === 1 ? "has" : "have"} a label.`;
    return empty("Nothing left to label", words, again);
  }

  function side({ scorers, tally: figures }) {
    const menu = (name, options, value, choose) => {
      const element = select(name, options, (picked) => act(() => (choose(picked), draw()))());
      element.selectedIndex = options.findIndex(([known]) => known === value);
      return element;
    };
    const scorerMenu = menu("Scorer", [[false, "No scorer"], ...scorers.map((name) => [name, name])], scorer, (name) => (scorer = name));
    const waiting = Object.entries(notes.get() ?? {}).filter(([id, text]) => text && +id !== trial?.id);
    const draft = ([id, text]) => h("button.link.small.clip.draft", { onclick: act(() => draw(+id)) }, `Trial ${id}: `, h("bdi", text));
    const who = h(".line", clipped(labeller(app)), h("button.link.small", { onclick: () => named.rename() }, "Change"));
    return [
      section("Labelling as", "", who, h(".facts", menu("Deal", DEALS, deal, (picked) => (deal = picked)))),
      progress(app, figures),
      waiting.length > 0 && section("Notes without a verdict", "", waiting.map(draft)),
      betweenPeople(app, figures),
      scorers.length > 0 && section("Checking the scorer", "", scorerMenu),
      figures.scorer && againstScorer(figures.scorer),
    ];
  }

  const verdict = (passed) =>
    act(async () => {
      if (!trial || !(await save(passed))) return;
      seen.push(trial.id);
      await draw();
    });
  const skip = act(async () => {
    if (!trial) return;
    skipped.add(trial.id);
    seen.push(trial.id);
    fill(status, !label && note.value && `The note on trial ${trial.id} is kept in this browser until it has a verdict`);
    await draw();
  });
  const back = act(async () => {
    if (!seen.length) return;
    skipped.delete(seen.at(-1));
    fill(status);
    await draw(seen.pop());
  });

  const keys = { p: verdict(true), f: verdict(false), s: skip, b: back, n: () => note.focus() };
  const button = (classes, text, key) => h(`button.button${classes}`, { onclick: keys[key] }, text, h("kbd", key));
  const buttons = [button(".verdict.good", "✓ Pass", "p"), button(".verdict.bad", "✗ Fail", "f"), button("", "Skip", "s"), button("", "Back", "b")];
  const named = withName(app, {
    element: h("", h(".toolbar.line.wrap", buttons, note, status), h(".split.labelling", pane, tally)),
    keys,
    refresh: () => (undisturbed = true),
    update() {
      const [same, reading] = [drawnFor === labeller(app), undisturbed && trial];
      undisturbed = false;
      if (!same) notes = drafts();
      return (same && reading) || act(() => draw(same ? trial?.id : null))();
    },
  });
  return named;
}

function progress(app, { labelled, total }) {
  const where = app.overview.durable ? "Each is saved at once." : "The run has no database: keep them with save().";
  return section("Labelled", "", h("", h("span.figure", number(labelled)), h("span.soft", ` of ${number(total)}`)), h(".soft.small", `Drawn at random, with the verdict hidden. ${where}`));
}

const figure = (agreement, kappa) => h("", h("span.figure", agreement), kappa && h("span.soft", ` kappa ${kappa}`));

function betweenPeople(app, { people, shared, agreement, kappa, unsettled }) {
  if (people.length < 2) return null;
  const settle = h("button.link.small", { onclick: () => app.state.set({ view: "review", show: "unsettled" }) }, `Settle ${count(unsettled, "disagreement")}`);
  return section(
    "Between people",
    "",
    shared > 0 && figure(agreement, kappa),
    h(".soft.small", shared ? `On ${count(shared, "trial")} that several labelled.` : "No trial has two labels yet. Deal second opinions to compare."),
    unsettled > 0 && settle,
    h(".soft.small.sentence", people.map(([by, total], at) => [at > 0 && ", ", h("bdi", personOf(by)), ` ${number(total)}`])),
  );
}

function againstScorer({ agreement, kappa, corrected, judged, matrix, left_out }) {
  const cell = (verdict, label) => h(verdict !== label && matrix[verdict][label] ? "td.ink.bad" : "td", number(matrix[verdict][label]));
  const row = (name, verdict) => h("tr", h("td", name), cell(verdict, 1), cell(verdict, 0));
  const estimate = corrected
    ? [h("", h("span.figure", corrected.shown), h("span.soft", ` 95% interval ${corrected.interval}`)), range(...corrected.range, judged[0])]
    : [h(".figure", "–"), h(".soft.small", "Needs a label on a trial of each verdict.")];
  const table = h("table.table.small", h("tr", h("th"), h("th", "label: pass"), h("th", "label: fail")), row("scorer: pass", 1), row("scorer: fail", 0));
  return [
    section("Agreement", "", figure(agreement, kappa), table, left_out.map((text) => h(".notice.small", text))),
    section("Corrected pass rate", "", estimate, clipped(`The scorer alone says ${judged[1]}.`, ".soft.small")),
  ];
}
