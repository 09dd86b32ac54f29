// The explorer as a page: a file that holds its replies, or one that asks a server.
import { mount } from "./app.js";
import { fromFile } from "./offline.js";
import { localState } from "./state.js";
import { overHttp } from "./transport.js";

const data = JSON.parse(document.getElementById("data").textContent);
const transport = data.url ? overHttp(data.url) : fromFile(data);
const parent = document.getElementById("explorer");

mount(parent, transport, localState(data.state), "Waiting for the server…").then(() => {
  document.getElementById("static").hidden = true;
  parent.firstChild.focus({ preventScroll: true });
});
