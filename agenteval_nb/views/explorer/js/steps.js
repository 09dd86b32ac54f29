// A trial's steps: as a timeline, and within its conversation.
import { count, h, share } from "./dom.js";
import { clipped, fold, pictures, section, textBox } from "./parts.js";

const KINDS = { llm: "model", tool: "tool" };

/** One step, which opens to show what went in and came out. `timed` adds its place on the timeline. */
export function step(item, timed = false) {
  const [asked, answered] = item.kind === "llm" ? ["Prompt", "Reply"] : ["Arguments", "Result"];
  const bar = item.bar && h("span", { style: { left: share(item.bar[0]), width: share(item.bar[1]) } });
  const summary = [
    h("span.kind.ink", item.role ?? KINDS[item.kind] ?? "step"),
    clipped(item.name, ".name.mono"),
    item.problem && h("span.fixed.small.ink", "✗ error"),
    item.unfinished && h("span.fixed.small.soft", "unfinished"),
    item.retry && h("span.fixed.small.soft", item.retry),
    clipped(item.preview, ".grow.soft.small"),
    timed && [h("span.track", bar), h("span.time.soft.small", item.duration)],
  ];
  const facts = item.facts.filter((fact) => !timed || fact !== item.duration);
  return fold(`.step${item.problem ? ".bad" : item.kind === "llm" ? ".llm" : ""}`, summary, () => [
    facts.length > 0 && h(".soft.small", facts.join(" · ")),
    item.problem && h(".why.bad", item.problem),
    item.new ? prompt(item) : section(asked, "", textBox(item.input, ".mono.warn", "not recorded")),
    (item.output != null || !item.problem) && section(answered, "", textBox(item.output, ".mono.warn", "not recorded")),
  ]);
}

/** What a model was told since the call before, with the whole prompt folded away. */
function prompt({ new: { earlier, messages }, input, sent }) {
  const hint = earlier > 0 && `${messages.length ? "new" : "nothing new"} since the last model call, after ${count(earlier, "earlier message")}`;
  const whole = fold("", h("span.soft.small", input ? "Whole prompt, as sent" : "Whole prompt"), () => (input ? textBox(input, ".mono") : chat(sent, [], false)));
  return section("Prompt", hint, chat(messages, [], false), whole);
}

export function timeline(trial, bars = true) {
  if (!trial.steps.length) return null;
  const timed = bars && trial.steps.some((item) => item.bar);
  const latest = new Map(); // each caller's last prompt
  const sent = ({ role, new: added }) => added && latest.set(role, [...(latest.get(role) ?? []).slice(0, added.earlier), ...added.messages]).get(role);
  const hint = [count(trial.step_count, "step"), trial.traced_time].filter(Boolean).join(" · ");
  return section("Trace", hint, h(".box", trial.steps.map((item) => step({ ...item, sent: sent(item) }, timed))));
}

/** An input that is chat messages is shown as those, with its JSON folded away. */
export function inputSection(trial) {
  const whole = () => textBox(trial.input, ".mono");
  const shown = trial.input_messages.length ? [chat(trial.input_messages, [], true), fold("", h("span.soft.small", "Whole input, as given"), whole)] : textBox(trial.input);
  return section("Input", "", shown, pictures(trial.images));
}

export function conversation(trial) {
  if (!trial.messages.length) return null;
  return section("Conversation", count(trial.message_count, "message"), chat(trial.messages, trial.steps, true));
}

function chat(messages, trialSteps, foldResults) {
  const turns = messages.map(({ role, text, steps, images }) => {
    const folded = role === "system" || (role === "tool" && foldResults);
    const preview = () => clipped(text.slice(0, 200), ".grow.soft.small");
    const said = folded ? h(".box", fold("", preview(), () => textBox(text))) : textBox(text, role === "user" ? ".user" : "");
    const calls = steps.map((at) => trialSteps[at]).filter(Boolean);
    const speaker = clipped(role === "assistant" ? "agent" : role, ".role");
    return [
      (text || !(calls.length || images?.length)) && [speaker, said],
      images?.length > 0 && [text || calls.length ? h("") : speaker, pictures(images)],
      calls.length > 0 && [text ? h("") : speaker, h(".box", calls.map((item) => step(item)))],
    ];
  });
  return h(".chat", turns);
}
