// The explorer as an anywidget.
import { mount } from "./app.js";
import { h } from "./dom.js";
import { widgetState } from "./state.js";
import { overComm, remembered } from "./transport.js";

function render({ model, el }) {
  const removed = new AbortController();
  const transport = remembered(model.get("_replies"), overComm(model, removed.signal));
  const report = `.${model.get("_report_id")}`;
  // The rule leaves with the view, so the static report is back if the widget is closed.
  el.append(h("style", `${report}, .jp-OutputArea-child:has(${report}):not(:has(.ae)) { display: none !important; }`));
  el.style.cssText += "display: block; width: 100%; min-width: 0";
  mount(el, transport, widgetState(model, removed.signal), "Waiting for the kernel…");
  return () => removed.abort();
}

export default { render };
