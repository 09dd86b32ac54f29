// Everything about one trial.
import { h, number, share } from "./dom.js";
import { STATUSES, clipped, cutNotice, fold, mark, section, textBox } from "./parts.js";
import { conversation, inputSection, timeline } from "./steps.js";

const MOST_QUIET_SCORES = 2; // more that passed and decide nothing are folded, to keep the trace in view

/** `onTag` makes the tags buttons, `top` goes under them, and `whole` offers what was cut. A trial to be labelled has no status or scores. */
export function trialDetail(trial, { onTag, top, ...whole } = {}) {
  const tag = (name) => h(`${onTag ? "button" : "span"}.chip.clip`, { title: name, onclick: () => onTag?.(name) }, h("bdi", name));
  const said = (text) => trial.messages.some((message) => message.text === text); // no need to show it twice
  return [
    h(
      ".line",
      trial.status && mark(trial.status),
      clipped(`Case ${trial.case}`, ".title"),
      trial.status && h(`span.fixed.ink.${trial.status}`, STATUSES[trial.status][1]),
      h("span.grow"),
      h("span.fixed.soft.small", [trial.attempt && `attempt ${trial.attempt}`, `trial ${trial.id}`].filter(Boolean).join(" · ")),
    ),
    h(
      ".facts.line.wrap",
      trial.tags.map(tag),
      trial.more_tags > 0 && h("span.soft.small", `and ${number(trial.more_tags)} more`),
      h("span.soft.small", trial.facts.join(" · ")),
    ),
    top,
    trial.why && h(`.why.${trial.status}`, h("bdi", trial.why)),
    trial.cut && cutNotice(whole),
    (trial.images.length > 0 || !said(trial.input)) && inputSection(trial),
    (trial.expected || trial.extracted || !said(trial.actual?.[0]?.[0])) && answers(trial),
    trial.output != null && section("Whole output", "", textBox(trial.output)),
    scores(trial.scores),
    trial.traceback && section("Traceback", "", textBox(trial.traceback, ".mono")),
    conversation(trial),
    timeline(trial),
    metadata(trial.metadata),
  ];
}

function answers(trial) {
  const actual = section(trial.extracted ? "Extracted answer" : "Output", "", textBox(trial.actual, ".bad", "no answer"));
  return trial.expected ? h(".two", section("Expected", "", textBox(trial.expected, ".good")), actual) : actual;
}

export function scores(items) {
  if (!items?.length) return null;
  const row = (score) =>
    h(
      `.score.${score.status}`,
      h(
        ".line",
        mark(score.status),
        clipped(score.name),
        score.decides && h("span.chip.fixed", { title: "This score decides whether the trial passes" }, "decides"),
        h("span.grow"),
        score.value != null && h("span.meter", h("span", { style: { width: share(score.value) } })),
        h("span.fixed", score.shown),
      ),
      score.reason && h(".reason.soft.small", { dir: "auto" }, score.reason),
      score.traceback && fold("", h("span.soft.small", "Traceback"), () => textBox(score.traceback, ".mono")),
    );
  const quiet = items.filter((score) => score.status === "passed" && !score.decides);
  if (quiet.length <= MOST_QUIET_SCORES || quiet.length === items.length) return section("Scores", "", h(".box", items.map(row)));
  const summary = [h("span.fixed", `${number(quiet.length)} more passed`), clipped(quiet.map((score) => score.name).join(", "), ".grow.soft.small")];
  const rest = fold(".scores", summary, () => quiet.map(row));
  return section("Scores", "", h(".box", items.filter((score) => !quiet.includes(score)).map(row), rest));
}

function metadata(items) {
  if (!items?.length) return null;
  const row = ([key, value]) => h(".field.small", clipped(key, ".soft"), h("", { dir: "auto" }, value));
  return section("Metadata", "", h(".box", items.map(row)));
}
