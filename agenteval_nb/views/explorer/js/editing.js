// Correcting a case's reference, tagging it, and adding it to a set. The state holds the edits, by the case's row.
import { fill, h } from "./dom.js";
import { clipped } from "./parts.js";

export const canEdit = (app) => app.overview.views.some(([name]) => name === "edits");

/** Change the edits of some cases. An edit that has become empty is dropped. */
export function editCases(app, rows, change) {
  const edits = { ...app.state.get("edits") };
  for (const row of rows) {
    const { expected, tags, collected } = (edits[row] = { ...edits[row], ...change });
    if (expected == null && !tags?.length && !collected) delete edits[row];
  }
  app.state.set({ edits });
}

/** The buttons under a trial's title, and what has been changed so far. `draw()` brings it up to date. */
export function caseEditor(app, trial) {
  const [summary, form] = [h(""), h("")];
  const edit = () => app.state.get("edits")?.[trial.row] ?? {};
  const change = (fields) => editCases(app, [trial.row], fields);

  function ask(field, label, apply) {
    const problem = h("span.ink.bad.small", { role: "alert" });
    const onsubmit = async (event) => {
      event.preventDefault();
      try {
        const fields = apply(field.value);
        await app.ask({ op: "edited", edits: { [trial.row]: fields } }); // refuses a reference that cannot be read
        fill(form);
        change(fields);
      } catch (error) {
        fill(problem, error.message);
      }
    };
    const buttons = [h("button.button.on", { type: "submit" }, label), h("button.button", { onclick: () => fill(form) }, "Cancel")];
    fill(form, h("form.facts.line.wrap", { onsubmit }, field, buttons, problem));
    field.focus();
  }

  async function correct() {
    const whole = trial.cut ? await app.ask({ op: "trial", id: trial.id, full: true }) : trial;
    const was = whole.expected?.map(([text]) => text).join("") ?? "";
    const field = h("textarea", { "aria-label": "Reference", rows: 3, dir: "auto" }, edit().expected ?? was);
    ask(field, "Keep reference", (text) => ({ expected: text === was ? null : text }));
  }

  function tag() {
    const field = h("input", { "aria-label": "New tag", placeholder: "Tag", required: true, pattern: ".*\\S.*", dir: "auto" });
    ask(field, "Keep tag", (text) => ({ tags: [...new Set([...(edit().tags ?? []), text.trim()])] }));
  }

  function draw() {
    const { expected, tags = [], collected } = edit();
    const link = (label, onclick) => h("button.link.small", { onclick }, label);
    const pending = (text, undone) => h("button.button.on", { title: "Undo", style: { maxWidth: "100%" }, onclick: () => change(undone) }, clipped(text), "×");
    const made = [
      expected != null && pending(`Reference: ${expected.slice(0, 200) || "none"}`, { expected: null }),
      tags.map((name) => pending(`Tag: ${name}`, { tags: tags.filter((other) => other !== name) })),
      collected && pending("In the set", { collected: false }),
    ];
    const actions = [link("Correct reference", () => correct().catch(app.report)), link("Add tag", tag), !collected && link("Add to set", () => change({ collected: true }))];
    fill(summary, h(".facts.line.wrap.actions", actions, made));
  }

  draw();
  return { element: h("", summary, form), draw };
}
