// Answering requests from what a saved file holds. Python worked out each filter's rows and each order.
import { remembered, requestKey } from "./transport.js";

const LEFT_OUT = { error: "This was left out of the file to keep it small. The run itself has it." };
const steps = (trial) => trial.steps.flatMap((step) => [step.name, step.input, step.output, ...(step.new?.messages ?? []).map((message) => message.text)]);
const solid = (text) => text?.replace(/\s+/g, "");

export function fromFile({ replies, listing }) {
  const { op, rows, members, orders, figures, details, size, left_out } = listing;
  const held = (request) => replies[requestKey(request)];
  const trials = (at) => details[at].map((request) => held({ ...request, full: true }) ?? held(request));

  function list({ op: _, offset, holding, sort = "case", search = "", ...filters }) {
    if (!Object.hasOwn(orders, sort)) return { error: `There is no sort '${sort}'.` };
    const sets = Object.entries(filters).map(([name, value]) => new Set(members[requestKey({ [name]: value })]));
    const needle = search.trim().toLowerCase();
    const meeting = orders[sort].filter((at) => sets.every((set) => set.has(at)));
    const found = needle ? meeting.filter((at) => holds(at, needle)) : meeting;
    const cut = needle ? meeting.filter((at) => !holds(at, needle) && trials(at).some((trial) => trial.cut)).length : 0;
    const place = found.findIndex((at) => rows[at].id === holding);
    if (place >= 0) offset = place - (place % size);
    const page = found.slice(offset, offset + size).map((at) => ({ ...rows[at], figure: figures[sort]?.[at] }));
    return { total: found.length, offset, size, rows: page, cut, left_out };
  }

  // As in `Finder.containing`, white space does not count in steps.
  const lowered = [];
  function holds(at, needle) {
    lowered[at] ??= [trials(at).flatMap(searched), trials(at).flatMap(steps).map(solid)].map((parts) => parts.join("\n").toLowerCase());
    return lowered[at][0].includes(needle) || lowered[at][1].includes(solid(needle));
  }

  /** Of a list that is held page by page, the page with a row. */
  function pageHolding({ holding, ...request }) {
    for (let offset = 0, page; (page = held({ ...request, offset })); offset += size) {
      if (page.rows.some((row) => row.id === holding)) return page;
    }
    return held(request);
  }

  const other = (request) => (request.holding != null ? pageHolding(request) : request.full && held({ ...request, full: null }));
  return remembered(replies, (request) => (request.op === op ? list(request) : other(request) || LEFT_OUT));
}

function searched(trial) {
  const joined = (pieces) => pieces?.map(([piece]) => piece).join("");
  const said = trial.messages.map((message) => message.text);
  return [trial.case, trial.input, joined(trial.expected), joined(trial.actual), trial.output, trial.why, trial.traceback, ...said];
}
