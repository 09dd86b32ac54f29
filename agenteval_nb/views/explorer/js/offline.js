// Answering requests from what a saved file holds. Python worked out each filter's rows and each order.
import { remembered, requestKey } from "./transport.js";

const LEFT_OUT = { error: "This was left out of the file to keep it small. The run itself has it." };

export function fromFile({ replies, listing }) {
  const { op, rows, members, orders, figures, texts, size } = listing;

  function list({ op: _, offset, sort = "case", search = "", ...filters }) {
    const sets = Object.entries(filters).map(([name, value]) => new Set(members[requestKey({ [name]: value })]));
    const needle = search.trim().toLowerCase();
    const found = orders[sort].filter((at) => sets.every((set) => set.has(at)) && (!needle || text(at).includes(needle)));
    const page = found.slice(offset, offset + size).map((at) => ({ ...rows[at], figure: figures[sort]?.[at] }));
    return { total: found.length, offset, size, rows: page };
  }

  const lowered = [];
  function text(at) {
    return (lowered[at] ??= texts[at].flatMap((key) => searched(replies[key])).join("\n").toLowerCase());
  }

  return remembered(replies, (request) => (request.op === op ? list(request) : LEFT_OUT));
}

function searched(trial) {
  const joined = (pieces) => pieces?.map(([piece]) => piece).join("");
  const steps = trial.steps.flatMap((step) => [step.name, step.input, step.output]);
  return [trial.case, trial.input, joined(trial.expected), joined(trial.actual), trial.output, trial.why, trial.traceback, ...steps];
}
