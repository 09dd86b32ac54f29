// The static report, whole. It is the only markup that a source sends, and Python has escaped the text in it.
import { h } from "../dom.js";

export function view(app) {
  const element = h(".sheet.report");
  const draw = async () => (element.innerHTML = (await app.ask({ op: "report" })).html);
  return { element, update: () => element.firstChild || draw().catch(app.report) };
}
