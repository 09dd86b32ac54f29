// Ways to reach a source. Each is a function from a request to a promise of the reply.

/** The text under which a reply is kept. `request_key` in source.py gives the same. */
export function requestKey(request) {
  const given = Object.entries(request).filter(([, value]) => value != null);
  return JSON.stringify(given.sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Answer from `replies` where possible, and otherwise ask `next`. */
export function remembered(replies, next) {
  return async (request) => replies[requestKey(request)] ?? next(request);
}

/** Ask the kernel. Every view of a widget hears every reply, so each has ids of its own. */
export function overComm(model, signal, onLost) {
  const waiting = new Map();
  const prefix = Math.random().toString(36).slice(2);
  let sent = 0;
  const hear = ({ id, reply }) => {
    waiting.get(id)?.(reply);
    waiting.delete(id);
  };
  model.on("msg:custom", hear);
  signal.addEventListener("abort", () => model.off("msg:custom", hear));
  return (request) =>
    new Promise((resolve) => {
      const id = `${prefix}-${++sent}`;
      waiting.set(id, resolve);
      try {
        model.send({ id, request });
      } catch {
        hear({ id, reply: { error: "The kernel is gone. Run the cell again." } });
        onLost();
      }
    });
}

/** POST each request to `url` as JSON. */
export function overHttp(url) {
  return async (request) => {
    const headers = { "Content-Type": "application/json" };
    try {
      const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(request) });
      if (response.status === 401) return { error: "You are signed out. Reload the page to sign in." };
      return await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
    } catch {
      return { error: "The server cannot be reached. Try again." };
    }
  };
}

/** Wrap `work` so that one call runs at a time, and calls made meanwhile become a single one after it. */
export function oneAtATime(work, onError) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      await work().catch(onError);
    }
    running = false;
  };
}
