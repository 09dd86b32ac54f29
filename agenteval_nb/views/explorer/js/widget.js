// The explorer as an anywidget. page.py supplies VIEWS.
import { mount } from "./app.js";
import { h } from "./dom.js";
import { widgetState } from "./state.js";
import { overComm, remembered } from "./transport.js";

// ipywidgets gives this class to the view of a widget that was restored without its kernel.
const DISCONNECTED = "jupyter-widgets-disconnected";

/** Call `lost` when the kernel restarts or dies. Where the front end does not tell, the next request does. */
function watchKernel(model, signal, lost) {
  const changes = model.widget_manager?.kernel?.statusChanged;
  const changed = (_, status) => ["restarting", "autorestarting", "dead"].includes(status) && lost();
  changes?.connect?.(changed);
  signal.addEventListener("abort", () => changes?.disconnect?.(changed));
}

function render({ model, el }) {
  const removed = new AbortController();
  const lost = () => el.classList.add(DISCONNECTED);
  const transport = remembered(model.get("_replies"), overComm(model, removed.signal, lost));
  watchKernel(model, removed.signal, lost);
  const id = model.get("_report_id");
  const alive = `:root:has(.${id}-explorer:not(.${DISCONNECTED}, .${DISCONNECTED} *) .ae)`;
  // The rule holds only while the explorer is drawn and works, so the static report shows if it fails, is closed or loses its kernel.
  el.append(h("style", `${alive} :is(.${id}, .jp-OutputArea-child:has(.${id}):not(:has(.ae))) { display: none !important; }`));
  el.append(h(".lost", "The explorer has lost its kernel. Run this cell again to explore."));
  el.classList.add(`${id}-explorer`);
  el.style.cssText += "display: block; width: 100%; min-width: 0";
  mount(el, { views: VIEWS, transport, state: widgetState(model, removed.signal), waitingText: "Waiting for the kernel…" });
  return () => removed.abort();
}

export default { render };
