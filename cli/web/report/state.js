// All that the user has chosen. It lives in the address, so reload, Back and a link all keep it.
"use strict";

/** The filters, by their key in the address. One that names a `signal` applies only to that. */
const FILTERS = /** @type {const} */ ([
  { key: "comm", title: "Process" },
  { key: "pid", title: "Process id" },
  { key: "under", title: "Under process id" },
  { key: "command", title: "Command", label: true },
  { key: "thread", title: "Thread" },
  { key: "unit", title: "Unit" },
  { key: "container", title: "Container" },
  { key: "cgroup", title: "Cgroup" },
  { key: "during", title: "During call" },
  { key: "cause", title: "Cause of wait", label: true, signal: "waits" },
  { key: "blocker", title: "Blocker", label: true, signal: "blockers" },
  { key: "lock", title: "Lock", label: true, signal: "locks" },
]);

/** @typedef {(typeof FILTERS)[number]["key"]} FilterKey */

const NO_FILTERS = /** @type {Record<FilterKey, string>} */ (
  Object.fromEntries(FILTERS.map(({ key }) => [key, ""]))
);

/** What belongs to one tab, and is put aside when another is opened. */
const TAB_STATE = {
  view: "",
  zoom: "", // The keys of the functions from the root to the frame, with dots between them.
  by: "", // What a table's rows are.
  row: "", // The key of the row whose frames are marked.
  limit: "", // A command's --limit, once more rows have been asked for.
  merged: "", // The flame graph does not keep processes apart.
  sort: "", // A column's title, after "-" if the order is reversed; or a command's --sort.
  fn: "", // The function whose callers and source are on offer, and its file.
  in: "",
};

/** Each value is text from the address, so none can be trusted. "" stands for the default. */
const DEFAULT_STATE = {
  tab: "",
  last: "", // What the timeline spans: so long up to the present, or else from `since` to `until`.
  since: "",
  until: "",
  from: "", // The selection on the timeline.
  to: "",
  base: "", // The baseline: "before", a shift such as "1d", or "START-END".
  incident: "",
  call: "",
  search: "",
  all: "", // Show idle threads too.
  ...TAB_STATE,
  ...NO_FILTERS,
};

/** @typedef {typeof DEFAULT_STATE} State */

/** @returns {State} */
function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  const known = Object.keys(DEFAULT_STATE).map((key) => [key, given.get(key) ?? ""]);
  return /** @type {State} */ (Object.fromEntries(known));
}

/** @param {State} some */
function addressOf(some) {
  return new URLSearchParams(Object.entries(some).filter(([, value]) => value)).toString();
}

if (!location.hash && DATA.opening) history.replaceState(null, "", `#${DATA.opening}`);

const state = readState();

/** Draws the page from the state and the answers so far. The application sets it. */
let redraw = () => {};

/**
 * @param {Partial<State>} changes
 * @param {boolean} [minor] Back skips it, as it should one letter of a search.
 */
function setState(changes, minor) {
  Object.assign(state, changes);
  const hash = addressOf(state);
  if (hash !== location.hash.slice(1))
    history[minor ? "replaceState" : "pushState"](null, "", `#${hash}`);
  redraw();
}

/**
 * @param {string} tab
 * @param {Partial<State>} [more]
 */
function openTab(tab, more) {
  setState({ tab, ...TAB_STATE, search: "", ...more });
  scrollTo(0, 0);
}

window.addEventListener("popstate", () => {
  Object.assign(state, readState());
  redraw();
});
