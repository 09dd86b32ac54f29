// Who is labelling: the login name in a notebook, and in a browser a name that is asked for once.
import { fill, h } from "./dom.js";
import { kept } from "./state.js";

const remembered = kept("name");

export const labeller = (app) => app.name ?? (app.overview.labeller || remembered.get());
export const personOf = (by) => by || "(no name)";
export const verdictOf = (passed) => (passed ? "pass" : "fail");

/** Wrap a view, so that a form takes its place until the name is known. `rename()` brings the form back. */
export function withName(app, view) {
  const element = h("");
  let renaming = false;
  const field = h("input", { "aria-label": "Your name", placeholder: "Your name", required: true, pattern: ".*\\S.*", maxlength: 80, dir: "auto" });
  const onsubmit = (event) => {
    event.preventDefault();
    app.name = field.value.trim().replace(/\s+/g, " ");
    remembered.set(app.name);
    renaming = false;
    update();
  };
  const why = "Each label is kept under its author's name, so that nobody overwrites another's. This browser remembers it.";
  const form = h("form.empty", { onsubmit }, h("b", "Who is labelling?"), why, h(".line.naming", field, h("button.button.on", { type: "submit" }, "Start")));

  function update() {
    const asking = renaming || !labeller(app);
    const shown = asking ? form : view.element;
    if (element.firstChild !== shown) {
      fill(element, shown);
      field.value = labeller(app) ?? "";
      if (asking) field.focus({ preventScroll: true });
    }
    return asking || view.update();
  }

  const keys = Object.entries(view.keys).map(([key, action]) => [key, (event) => element.firstChild !== form && action(event)]);
  return { ...view, element, update, keys: Object.fromEntries(keys), rename: () => ((renaming = true), update()) };
}

/** Save a label, and say in `status` what became of it. Resolves to whether it was saved. */
export async function saveLabel(app, status, id, passed, note) {
  try {
    await app.ask({ op: "label", id, passed, note, by: labeller(app) });
  } catch (error) {
    fill(status, h("b.ink.bad", `Trial ${id} was not labelled. ${error.message}`));
    return false;
  }
  const what = `trial ${id}: ${verdictOf(passed)}`;
  fill(status, app.overview.durable ? `Saved ${what}` : `Labelled ${what}, in memory only`);
  return true;
}
