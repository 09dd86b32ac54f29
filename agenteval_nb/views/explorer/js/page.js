// The explorer as a page: a file that holds its replies, or one that asks a server. page.py supplies VIEWS.
import { mount } from "./app.js";
import { fill, h } from "./dom.js";
import { fromFile } from "./offline.js";
import { addressState } from "./state.js";
import { overHttp } from "./transport.js";

const [RUNNING_MS, FINISHED_MS] = [2000, 15_000];
const data = JSON.parse(document.getElementById("data").textContent);
const transport = data.url ? overHttp(data.url) : fromFile(data);
const parent = document.getElementById("explorer");

function copyLink(app) {
  const button = h("button.button", "Copy link");
  const element = h("span.line.fixed", button);
  button.onclick = async () => {
    app.pin();
    try {
      await navigator.clipboard.writeText(location.href);
      fill(button, "Copied");
      setTimeout(() => fill(button, "Copy link"), 1500);
    } catch {
      // Browsers keep the clipboard from pages that come over plain HTTP.
      const box = h("input", { value: location.href, readonly: true, "aria-label": "Link to copy", onblur: () => box.remove() });
      element.prepend(box);
      box.focus();
      box.select();
    }
  };
  return element;
}

/** Ask whether the run has got further, but never for more than a fifth of the server's time. */
async function follow(app) {
  for (let took = 0, behind = false; ; ) {
    await new Promise((wake) => setTimeout(wake, Math.max(app.overview.running ? RUNNING_MS : FINISHED_MS, 4 * took)));
    if (document.hidden) continue;
    const began = performance.now();
    const reply = await transport({ op: "overview" });
    took = performance.now() - began;
    if (!reply.error) app.heard(reply.version);
    if (app.overview.running && (reply.error || behind)) app.report(reply.error && new Error(reply.error));
    behind = Boolean(reply.error);
  }
}

mount(parent, { views: VIEWS, transport, state: addressState(data.state, data.url), waitingText: "Waiting for the server…", tools: copyLink }).then((app) => {
  document.getElementById("static").hidden = true;
  parent.firstChild.focus({ preventScroll: true });
  if (data.url) follow(app);
});
