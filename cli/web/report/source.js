// What the views ask of the page's data. saved.js answers from the file, and live.js from the server.
"use strict";

/** A call that has been in flight this long is taken to hang, as `profctl latency` lists it. */
const HANGING_NS = 100e6;
const OVERVIEW_ROWS = 8;

/**
 * @typedef {object} Source Any method that asks may throw a Pending or a Failure.
 * @property {() => Signal[]} signals
 * @property {(signal: string, span: Span, request: ModelRequest) => Model} model
 * @property {(signal: string) => Chart} chart Of the range that the timeline shows.
 * @property {(call: string) => Chart} callChart
 * @property {(grouping: string) => Ranking} ranking Of the CPU time of processes or functions.
 * @property {() => {rows: CallRow[], notes: string[]}} calls The first row leads.
 * @property {(row: CallRow) => CallDetail} call
 * @property {(command: Command) => Answer<unknown>} answer
 * @property {(words: string[]) => boolean} knows Whether it can answer this command.
 * @property {() => void} refresh
 *
 * @typedef {object} ModelRequest
 * @property {boolean} [isBaseline]
 * @property {boolean} [merged] Processes need not be apart. Old history then has more functions.
 * @property {boolean} [mayEstimate] An estimate will do until the exact profile is there.
 *
 * @typedef {{rows: Pick<FlatRow, "name" | "dso" | "self">[], total: number, notes: string[]}} Ranking
 *
 * @typedef {object} CallRow
 * @property {string} name
 * @property {number} count
 * @property {number} errors
 * @property {number} sum
 * @property {number} max
 * @property {number[]} quantiles p50, p90 and p99.
 * @property {number} inFlight
 * @property {number} hang The age of the oldest call that hangs, or 0.
 *
 * @typedef {object} CallDetail
 * @property {Timing} timing
 * @property {WhyData | undefined} why
 * @property {SingleCall[]} slowest
 * @property {SingleCall[]} inFlight
 */

/** @type {Source} The application sets it. */
let source;

/** @param {SingleCall[]} calls In flight. */
function hangOf(calls) {
  const age = Math.max(0, ...calls.map((it) => it.duration_ns));
  return age >= HANGING_NS ? age : 0;
}

/**
 * Calls that hang come first, and the rest by their total time.
 * @param {CallRow} a
 * @param {CallRow} b
 */
function compareCalls(a, b) {
  return b.hang - a.hang || b.sum - a.sum;
}

/**
 * @param {string} grouping "process" or "function"
 * @returns {Command}
 */
function rankingCommand(grouping) {
  const sort = grouping === "process" ? ["--sort", "comm"] : [];
  return { words: ["top", ...sort, "--limit", String(OVERVIEW_ROWS)], span: chosenSpan() };
}

/**
 * @param {CallRow} row
 * @returns {Command[]} For its histogram and slowest calls, and for where its time went.
 */
function callCommands(row) {
  const span = chosenSpan();
  const single = {
    words: wordsWithOperand("latency", row.name, "--slowest", "--limit", "20"),
    span,
  };
  const why = { words: wordsWithOperand("why", row.name), span: LIVE ? span : ABOUT };
  return row.sum || row.inFlight ? [single, why] : [single];
}

/** @type {WeakMap<object, Map<string, unknown>>} */
const derived = new WeakMap();

/**
 * Makes something once for each answer, so that a panel can tell that nothing has changed.
 * @template Result
 * @param {object} answer
 * @param {string} key
 * @param {() => Result} make
 * @returns {Result}
 */
function derive(answer, key, make) {
  const known = derived.get(answer) ?? new Map();
  derived.set(answer, known);
  if (!known.has(key)) known.set(key, make());
  return known.get(key);
}
