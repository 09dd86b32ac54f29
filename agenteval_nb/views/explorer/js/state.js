// What is being looked at: the view, the filters and the open trial. It lives in a page's address, or a widget's traits.

const STRUCTURED = new Set(["trial_id", "group", "where", "cell", "case", "pair", "labelled"]);
const isSet = (value) => value === 0 || Boolean(value && (typeof value !== "object" || Object.keys(value).length));

/** A value that this browser keeps. Where it refuses to, the value lasts as long as the page. */
export function kept(name) {
  let value = null;
  const trying = (work) => {
    try {
      work(localStorage, `agenteval-nb ${name}`);
    } catch {}
    return value;
  };
  return {
    get: () => trying((storage, key) => (value = JSON.parse(storage.getItem(key)) ?? value)),
    set: (given) => ((value = given), trying((storage, key) => storage.setItem(key, JSON.stringify(given)))),
  };
}

/** Keep the state after the address's `#`. Each change is a step for Back, unless it is `minor`. The browser keeps edits. */
export function addressState(first, run) {
  const [listeners, edits] = [[], kept(`edits ${run}`)];
  const notify = () => listeners.forEach((listener) => listener());
  let values;

  function read() {
    values = { ...first };
    for (const [name, text] of new URLSearchParams(location.hash.slice(1))) {
      try {
        values[name] = STRUCTURED.has(name) ? JSON.parse(text) : text;
      } catch {} // a link that was cut short still opens
    }
  }

  read();
  addEventListener("popstate", () => (read(), notify()));
  return {
    get: (name) => (name === "edits" ? edits.get() : (values[name] ?? null)),
    set({ edits: changed, ...changes }, minor = false) {
      if (changed) edits.set(changed);
      Object.assign(values, changes);
      const given = Object.entries(values).filter(([name, value]) => isSet(value) && value !== first[name]);
      const hash = String(new URLSearchParams(given.map(([name, value]) => [name, STRUCTURED.has(name) ? JSON.stringify(value) : value])));
      if (hash !== location.hash.slice(1)) history[minor ? "replaceState" : "pushState"](null, "", `#${hash}`);
      notify();
    },
    subscribe: (listener) => listeners.push(listener),
  };
}

/** Keep the state in a widget's traits. What is no trait stays in this view of the widget. */
export function widgetState(model, signal) {
  const [listeners, own] = [[], {}];
  let due = false; // several traits that change together cause one update
  const changed = () => {
    if (due) return;
    due = true;
    queueMicrotask(() => {
      due = false;
      listeners.forEach((listener) => listener());
    });
  };
  model.on("change", changed);
  signal.addEventListener("abort", () => model.off("change", changed));
  return {
    get: (name) => model.get(name) ?? own[name] ?? null,
    set(changes) {
      for (const [name, value] of Object.entries(changes)) model.get(name) === undefined ? (own[name] = value) : model.set(name, value);
      model.save_changes();
      changed();
    },
    subscribe: (listener) => listeners.push(listener),
  };
}

/** The named values that are set. */
export function chosen(state, names) {
  return Object.fromEntries(names.map((name) => [name, state.get(name)]).filter(([, value]) => isSet(value)));
}
