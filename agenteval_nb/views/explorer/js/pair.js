// Two trials side by side, with their tool calls aligned.
import { count, h } from "./dom.js";
import { STATUSES, clipped, cutNotice, fold, mark, section, textBox } from "./parts.js";
import { conversation, inputSection, step, timeline } from "./steps.js";
import { scores } from "./trial.js";

/** `pair` holds the differences between the two `trials`, and `names` says what each one is. */
export function pairDetail(heading, pair, trials, names, whole) {
  const both = (draw) => h(".two", trials.map((trial, side) => draw(trial, side) ?? h("")));
  const [left, right] = trials;
  const sameInput = JSON.stringify([left.input, left.images]) === JSON.stringify([right.input, right.images]);
  const chat = trials.some((trial) => trial.messages.length); // a conversation's last words say less than its calls
  const toolCalls = (trial) => pair.calls.filter(({ steps }) => steps[trials.indexOf(trial)] != null).length;
  const tone = (trial) => (trial.status === "passed" ? ".good" : ".bad");
  const extracted = (trial) => section("Extracted answer", "", textBox(trial.actual, tone(trial), "no answer"));
  const talk = (trial) => trial.messages.length > 0 && h(".section.box", fold("", `Conversation, ${count(trial.message_count, "message")}`, () => conversation(trial)));
  const title = (trial, side) =>
    h(`.line.${trial.status}`, mark(trial.status), h("b.clip", h("bdi", names[side])), h("span.fixed.ink", STATUSES[trial.status][1]));
  return [
    h(".line", heading, clipped(`Case ${right.case}`, ".title"), h(".line.grow", right.tags.slice(0, 3).map((tag) => clipped(tag, ".chip")))),
    [pair, ...trials].some((part) => part.cut) && cutNotice(whole),
    sameInput && inputSection(right),
    right.expected && section("Expected", "", textBox(right.expected.map(([text]) => [text, false]))),
    h(".two.sides", trials.map(title)),
    !sameInput && both(inputSection),
    both((trial) => h(".facts.soft.small.costs", trial.facts.join(" · "))),
    chat && calls(pair, trials),
    trials.some((trial) => trial.extracted) && both((trial) => (trial.extracted ? extracted(trial) : null)),
    both((trial, side) => section("Output", "", pair.outputs[side] || !trial.why ? textBox(pair.outputs[side], tone(trial)) : textBox(trial.why, ".mono"))),
    !chat && calls(pair, trials),
    both((trial) => (trial.traceback ? section("Traceback", "", textBox(trial.traceback, ".mono")) : null)),
    both((trial) => scores(trial.scores)),
    trials.some((trial) => trial.steps.length > toolCalls(trial)) && both((trial) => timeline(trial, false)),
    both((trial) => talk(trial) || null),
  ];
}

function calls(pair, trials) {
  if (!pair.calls.length) return null;
  const row = ({ steps, same, inputs, outputs }) => {
    const marked = (side) => inputs && { input: inputs[side], output: outputs[side] };
    const [left, right] = steps.map((at, side) => (trials[side].steps[at] ? step({ ...trials[side].steps[at], ...marked(side) }) : h(".gap", "no call")));
    const element = h(`.aligned${same ? "" : ".differs"}`, left, h(".sign", { title: same ? "The same call and result" : "They differ" }, same ? "=" : "≠"), right);
    for (const [one, other] of [[left, right], [right, left]]) one.addEventListener("toggle", () => (other.open = one.open));
    return element;
  };
  const rows = pair.calls.map(row);
  if (pair.fork != null) rows.splice(pair.fork, 0, h(".fork", "First difference. ", h("bdi", pair.finding)));
  if (pair.fork > 3) {
    const same = rows.splice(0, pair.fork - 1);
    const opener = h("button.link.small", { style: { padding: "5px 10px" }, onclick: () => reveal() }, `Show ${same.length} earlier calls, the same in both`);
    const reveal = () => {
      opener.closest(".ae").focus({ preventScroll: true });
      opener.replaceWith(...same);
    };
    rows.unshift(opener);
  }
  const more = pair.more_calls > 0 && h(".score.soft.small", `And ${count(pair.more_calls, "more call")}.`);
  return section("Tool calls", pair.fork == null && pair.finding, h(".box", rows, more));
}
