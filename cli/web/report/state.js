// All that the user has chosen. It lives in the address, so reload, Back and a link all keep it.
"use strict";

/** Each value is text from the address, so none can be trusted. "" stands for the default. */
const DEFAULT_STATE = {
  tab: "",
  from: "", // The selection on the timeline.
  to: "",
  search: "",
  view: "",
  zoom: "", // The numbers of the functions from the root to the frame, with dots between them.
  by: "", // What the table's rows are.
  row: "", // The row of that table whose frames are marked.
  call: "",
  sort: "", // A column's title, after "-" if the order is reversed.
};

/** @typedef {typeof DEFAULT_STATE} State */

/** @returns {State} */
function readState() {
  return { ...DEFAULT_STATE, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

const state = readState();

/** Redraws after a change. The application sets it. */
let onStateChange = () => {};

/**
 * @param {Partial<State>} changes
 * @param {boolean} [minor] Back skips it, as it should one letter of a search.
 */
function setState(changes, minor) {
  Object.assign(state, changes);
  onStateChange();
  const hash = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
  if (hash !== location.hash.slice(1))
    history[minor ? "replaceState" : "pushState"](null, "", `#${hash}`);
}

window.addEventListener("popstate", () => {
  Object.assign(state, readState());
  onStateChange();
});

/** @returns {Span | undefined} */
function selectedSpan() {
  const [start, end] = [Number(state.from), Number(state.to)];
  return start < end && start >= ABOUT.start && end <= ABOUT.end ? { start, end } : undefined;
}

/** @param {Span | undefined} span @param {boolean} [minor] */
function selectSpan(span, minor) {
  setState({ from: String(span?.start ?? ""), to: String(span?.end ?? "") }, minor);
}
