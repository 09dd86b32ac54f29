// What is being looked at: the view, the filters and the open trial. In a notebook these are the widget's traits.

export function localState(values) {
  const listeners = [];
  return {
    get: (name) => values[name] ?? null,
    set(changes) {
      Object.assign(values, changes);
      for (const listener of listeners) listener();
    },
    subscribe: (listener) => listeners.push(listener),
  };
}

export function widgetState(model, signal) {
  return {
    get: (name) => model.get(name) ?? null,
    set(changes) {
      for (const [name, value] of Object.entries(changes)) model.set(name, value);
      model.save_changes();
    },
    subscribe(listener) {
      let due = false; // several traits that change together cause one update
      const changed = () => {
        if (due) return;
        due = true;
        queueMicrotask(() => {
          due = false;
          listener();
        });
      };
      model.on("change", changed);
      signal.addEventListener("abort", () => model.off("change", changed));
    },
  };
}

/** The named values that are set. */
export function chosen(state, names) {
  const isSet = (value) => value && (typeof value !== "object" || Object.keys(value).length);
  return Object.fromEntries(names.map((name) => [name, state.get(name)]).filter(([, value]) => isSet(value)));
}
