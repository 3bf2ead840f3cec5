// Where a click on a process, a cgroup, a function or an incident leads.
"use strict";

/** @typedef {{pid?: number | null, comm?: string | null, command?: string | null, cgroup?: string | null,
 *   unit?: string | null, container?: string | null}} Who */

/** @param {string} signal */
function tabOfSignal(signal) {
  return signal === "cpu" ? "CPU" : signal === "event" ? "Perf events" : capital(signal);
}

/** @param {Who} who */
function nameOfWho({ pid, comm, command, unit, container, cgroup }) {
  const name = command || comm || unit || container || cgroup || "";
  if (!pid) return name;
  return container ? `${name} (${pid} in ${container})` : `${name} (${pid})`;
}

/**
 * The filter that keeps only this process, or else this command, container, unit or cgroup. A saved
 * page cannot filter, and searches for the name.
 * @param {Who} who
 * @param {FilterKey} [key] The one to use, if it has that.
 * @returns {Partial<State> | undefined}
 */
function filterFor(who, key) {
  const keys = /** @type {const} */ (["pid", "command", "comm", "container", "unit", "cgroup"]);
  const best = keys.find((it) => it === key && who[it]) ?? keys.find((it) => who[it]);
  if (!best) return undefined;
  if (LIVE) return { pid: "", under: "", command: "", comm: "", [best]: String(who[best]) };
  return who.comm ? { search: who.comm } : { view: "Cgroups", search: String(who[best]) };
}

/**
 * @param {Who} who
 * @param {string} [signal]
 * @param {Partial<State>} [more]
 */
function openWho(who, signal = "cpu", more = {}) {
  openTab(tabOfSignal(signal), { ...filterFor(who), ...more });
}

/**
 * A name that filters by whom it names.
 * @param {Who} who
 * @param {string} [signal]
 */
function whoLink(who, signal) {
  if (!filterFor(who)) return "";
  return button("link", () => openWho(who, signal), nameOfWho(who));
}

/**
 * Marks a function in the flame graph, and offers its callers and its source.
 * @param {Pick<Func, "name" | "dso">} func
 */
function functionState(func) {
  return { row: rowKey(func), fn: func.name, in: func.dso, search: "" };
}

/**
 * The filter that led to an incident must not hide its cause, who may be anyone.
 * @param {{id: string, since: string, until: string}} incident
 */
function openIncident(incident) {
  const span = spanOfRow(incident);
  const window = selectionState(
    { start: span.start, end: Math.max(span.end, span.start + SECOND) },
    true,
  );
  openTab("Explain", { ...window, ...NO_FILTERS, incident: incident.id });
}
