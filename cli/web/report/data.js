// The data that cli/export/report.c puts in a saved page, and that the server sends in parts. Times
// are milliseconds from the epoch, durations are nanoseconds, and values are in their signal's unit.
"use strict";

/**
 * @typedef {{start: number, end: number}} Span
 *
 * @typedef {string} Numbers With commas between them; numbersOf() reads them.
 * @typedef {"ns" | "events" | "bytes"} Unit
 *
 * @typedef {object} SliceData
 * @property {number} start
 * @property {number} end
 * @property {number} observed
 * @property {Numbers} paths Pairs: a path's index and its value.
 * @property {Numbers} groups Fours: a group's index, its count, its value and its maximum.
 *
 * @typedef {{name: string, title: string, unit: Unit, valueTitle: string, countTitle: string,
 *   rateName: string, hasMax: boolean, keys: string[]}} Signal A row of the table in lib/signals.c.
 *
 * @typedef {object} SignalProfile
 * @property {boolean} estimate It is a preview, in which some stacks stand for others.
 * @property {string[]} notes
 * @property {string[]} names
 * @property {Numbers} functions Threes: the name, the file's name and the kind.
 * @property {Numbers} paths Sorted. Each is the number of functions that it shares with the last,
 *   the number that follow, and those.
 * @property {{key: string, values: string[]}[]} labels Those that make a group, with each group's value.
 * @property {SliceData[]} slices
 *
 * @typedef {Signal & SignalProfile} SignalData
 *
 * @typedef {{frames: string[], kernel_frames?: number, language_frame?: number}} Chain
 * @typedef {{time: string, duration_ns: number, pid?: number, comm: string, error: string,
 *   container?: string, fields?: Record<string, string>}} CallFacts
 * @typedef {Chain & CallFacts} SingleCall
 *
 * @typedef {object} WhyData As io.profd.latency.Why answers.
 * @property {{part: string, ns: number, percent: number}[]} parts
 * @property {boolean} too_few_samples
 * @property {{part: string, cause: string, percent: number, margin: number}[]} causes
 * @property {(Chain & {signal: string, part?: string, cause: string, percent: number})[]} stacks
 * @property {{path: string[], sum_ns: number, percent: number}[]} nested
 * @property {{lock: string, type: string, caller: string, wait_ns: number, percent: number}[]} locks
 *
 * @typedef {object} CallSlice
 * @property {number} start
 * @property {number} end
 * @property {number} count
 * @property {number} errors
 * @property {number} sum
 * @property {number} max
 * @property {[number, number, number][]} buckets Each has its middle, its count and, if that is 1,
 *   the exact duration.
 * @property {(CallFacts & {stack: number})[]} slowest Each has the index of its stack.
 *
 * @typedef {object} CallData
 * @property {string} name
 * @property {number} in_flight
 * @property {CallSlice[]} slices
 * @property {WhyData} [why]
 * @property {SingleCall[]} [slowest]
 * @property {SingleCall[]} [in_flight_calls]
 *
 * @typedef {object} LatencyData
 * @property {string[]} notes
 * @property {Record<string, CallData>} calls By name.
 * @property {Chain[]} stacks
 *
 * @typedef {object} About
 * @property {string} host
 * @property {string} kernel
 * @property {string} event
 * @property {number} frequency
 * @property {string} scope The only cgroup that was observed, if there was one.
 * @property {string} filter
 * @property {string} version
 * @property {{start: number, name: string, offset: number}[]} zones The time zone from each start on.
 * @property {number} start Of a saved page's window, or of all that is stored.
 * @property {number} end
 * @property {Signal[]} signals
 * @property {Status} [status] This and the rest come only from the server.
 * @property {string} [file] As given to `profctl web`.
 * @property {string} [socket]
 * @property {Record<string, Record<string, string>>} [options] Each command's, with their choices.
 *
 * @typedef {object} Status As io.profd.daemon.Status answers.
 * @property {boolean} collecting
 * @property {number} [interval_ns]
 * @property {number} [paused_for_ns]
 * @property {string} [write_error]
 * @property {{name: string, state: string, summary: string}[]} [collectors]
 * @property {{levels?: {step_ns: number, since_ns: number}[]}} store
 *
 * @typedef {object} SavedData
 * @property {About} about
 * @property {string} first The signal to show first.
 * @property {string} opening The address to open at, from "#" on. It may be "".
 * @property {SignalData[]} signals
 * @property {LatencyData} latency
 * @property {Record<string, Answer<unknown> | {refused: string}>} answers By their words, as JSON.
 */

/** Whether `profctl web` serves this page. Otherwise it is a file, with its data inside. */
const LIVE = !document.getElementById("data");
/** @type {SavedData} Only for a saved page. */
const DATA = JSON.parse(document.getElementById("data")?.textContent ?? "{}");
/** A live page draws nothing until the server has sent this. */
let ABOUT = DATA.about;

/** As `enum code_kind`. */
const KIND = {
  process: 0,
  user: 1,
  kernel: 2,
  softirq: 3,
  hardirq: 4,
  pseudo: 5,
  python: 6,
  java: 7,
  javascript: 8,
  ruby: 9,
  php: 10,
};
const KIND_NAMES = Object.keys(KIND);

/** @type {(text: Numbers) => number[]} */
const numbersOf = (text) => JSON.parse(`[${text}]`);

/**
 * A slice belongs to the window that holds its middle.
 * @param {Span} slice
 * @param {Span} span
 */
function within(slice, span) {
  const middle = (slice.start + slice.end) / 2;
  return middle >= span.start && middle <= span.end;
}

/**
 * @param {Span} a
 * @param {Span} b
 */
function overlap(a, b) {
  return a.start <= b.end && b.start <= a.end;
}

/**
 * @param {{since: string, until: string}} row
 * @returns {Span}
 */
function spanOfRow({ since, until }) {
  return { start: Date.parse(since), end: Date.parse(until) };
}
