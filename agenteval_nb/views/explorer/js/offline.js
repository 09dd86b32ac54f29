// Answering requests from what a saved file holds. Python worked out each filter's rows and each order.
import { remembered, requestKey } from "./transport.js";

const LEFT_OUT = { error: "This was left out of the file to keep it small. The run itself has it." };
const steps = (trial) => trial.steps.flatMap((step) => [step.name, step.input, step.output]);
const solid = (text) => text?.replace(/\s+/g, "");

export function fromFile({ replies, listing }) {
  const { op, rows, members, orders, figures, texts, size } = listing;

  function list({ op: _, offset, sort = "case", search = "", ...filters }) {
    const sets = Object.entries(filters).map(([name, value]) => new Set(members[requestKey({ [name]: value })]));
    const needle = search.trim().toLowerCase();
    const found = orders[sort].filter((at) => sets.every((set) => set.has(at)) && (!needle || holds(at, needle)));
    const page = found.slice(offset, offset + size).map((at) => ({ ...rows[at], figure: figures[sort]?.[at] }));
    return { total: found.length, offset, size, rows: page };
  }

  // As in `Finder.containing`, white space does not count in steps.
  const lowered = [];
  function holds(at, needle) {
    const all = (parts) => texts[at].flatMap((key) => parts(replies[key]));
    lowered[at] ??= [all(searched), all(steps).map(solid)].map((parts) => parts.join("\n").toLowerCase());
    return lowered[at][0].includes(needle) || lowered[at][1].includes(solid(needle));
  }

  return remembered(replies, (request) => (request.op === op ? list(request) : LEFT_OUT));
}

function searched(trial) {
  const joined = (pieces) => pieces?.map(([piece]) => piece).join("");
  const said = trial.messages.map((message) => message.text);
  return [trial.case, trial.input, joined(trial.expected), joined(trial.actual), trial.output, trial.why, trial.traceback, ...said];
}
