// The three spans of time in the state: what the timeline shows, the window that the views are of,
// and the baseline that it is compared with.
"use strict";

const [SECOND, MINUTE, HOUR, DAY] = [1e3, 60e3, 3600e3, 86400e3];
const LATEST_TIME = Date.UTC(2199, 0);

const PRESETS = new Map([
  ["15m", { title: "Last 15 minutes", length: 15 * MINUTE }],
  ["1h", { title: "Last hour", length: HOUR }],
  ["6h", { title: "Last 6 hours", length: 6 * HOUR }],
  ["1d", { title: "Last day", length: DAY }],
  ["7d", { title: "Last 7 days", length: 7 * DAY }],
  ["14d", { title: "Last 14 days", length: 14 * DAY }],
  ["all", { title: "All that is stored", length: Infinity }],
]);

const SHIFTS = new Map([
  ["1h", { title: "an hour earlier", length: HOUR }],
  ["1d", { title: "a day earlier", length: DAY }],
  ["7d", { title: "a week earlier", length: 7 * DAY }],
]);

/** @param {Span} span */
function lengthOf(span) {
  return span.end - span.start;
}

/**
 * @param {string} from
 * @param {string} to
 * @returns {Span | undefined}
 */
function parseSpan(from, to) {
  const [start, end] = [Math.floor(Number(from)), Math.floor(Number(to))];
  return start > 0 && start < end && end < LATEST_TIME ? { start, end } : undefined;
}

/**
 * The shortest round length that is at least this long.
 * @param {number} least
 */
function roundStep(least) {
  const seconds = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200];
  return seconds.map((it) => it * SECOND).find((it) => it >= least) ?? Math.ceil(least / DAY) * DAY;
}

/**
 * The length of the stored intervals at a time. Older ones have been merged into longer ones.
 * @param {number} time
 */
function intervalAt(time) {
  const finest = (ABOUT.status?.interval_ns ?? 10e9) / 1e6;
  const levels = (ABOUT.status?.store.levels ?? []).filter((it) => it.since_ns / 1e6 < time);
  return levels.length
    ? Math.max(Math.min(...levels.map((it) => it.step_ns / 1e6)), finest)
    : finest;
}

/**
 * A span with room on each side, as far as there is history, and with round ends.
 * @param {Span} span
 * @returns {Span}
 */
function surroundings(span) {
  const room = Math.max(2 * lengthOf(span), 12 * intervalAt(span.end));
  const step = Math.max(roundStep(room / 20), intervalAt(span.start - room));
  const start = Math.max(Math.floor((span.start - room) / step) * step, ABOUT.start);
  const end = Math.min(Math.ceil((span.end + room) / step) * step, ABOUT.end);
  return { start: Math.min(start, span.start), end: Math.max(end, span.end) };
}

/** The preset that the timeline shows, unless its ends are fixed. */
function chosenPreset() {
  if (!LIVE || parseSpan(state.since, state.until) || parseSpan(state.from, state.to))
    return undefined;
  return PRESETS.get(state.last) ?? PRESETS.get(ABOUT.file ? "all" : "1d");
}

/** @returns {Span} What the timeline shows. */
function shownRange() {
  if (!LIVE) return ABOUT;
  const selection = selectedSpan();
  const fixed = parseSpan(state.since, state.until);
  if (fixed && (!selection || overlap(fixed, selection))) return fixed;
  if (selection) return surroundings(selection);
  // A start inside a stored interval would only be moved back by the daemon, with a note.
  const wanted = Math.max(ABOUT.end - (chosenPreset()?.length ?? DAY), 0);
  const step = intervalAt(wanted);
  const start = Math.max(wanted - (wanted % step), ABOUT.start);
  return { start: Math.min(start, ABOUT.end - SECOND), end: ABOUT.end };
}

/** @returns {Span | undefined} */
function selectedSpan() {
  const span = parseSpan(state.from, state.to);
  return span && (LIVE || overlap(span, ABOUT)) ? span : undefined;
}

/** The window that the views are of. */
function chosenSpan() {
  return selectedSpan() ?? shownRange();
}

/** @returns {Span | undefined} */
function baselineSpan() {
  const span = chosenSpan();
  const shift = state.base === "before" ? lengthOf(span) : SHIFTS.get(state.base)?.length;
  const [from, to] = state.base.split("-");
  return shift ? { start: span.start - shift, end: span.end - shift } : parseSpan(from, to);
}

/** @param {Span} span */
function baselineState(span) {
  return { base: `${span.start}-${span.end}` };
}

/** @param {Span} range */
function rangeState(range) {
  return LIVE ? { last: "", since: String(range.start), until: String(range.end) } : {};
}

/**
 * The changes that select a span. They fix the timeline's ends, so that a reload shows the same.
 * @param {Span | undefined} span
 * @param {boolean} [approach] Zoom in if the span would be too narrow to choose a part of.
 */
function selectionState(span, approach) {
  if (!span) return { from: "", to: "", incident: "" };
  const range = shownRange();
  const start = Math.max(span.start, ABOUT.start);
  const end = Math.min(span.end, ABOUT.end);
  const kept = start < end ? { start, end } : span;
  const closer = surroundings(kept);
  const outside = kept.start < range.start - lengthOf(kept) || kept.start > range.end;
  const moves = approach && (outside || lengthOf(closer) < 0.6 * lengthOf(range));
  const selection = { from: String(kept.start), to: String(kept.end), incident: "" };
  return { ...rangeState(moves ? closer : range), ...selection };
}

/**
 * @param {Span | undefined} span
 * @param {boolean} [minor]
 */
function selectSpan(span, minor) {
  setState(selectionState(span), minor);
}

/**
 * Each drag zooms in, so a few of them lead from two weeks to one interval.
 * @param {Span | undefined} span
 */
function selectAndApproach(span) {
  setState(selectionState(span, true));
}

function canZoomOut() {
  const range = shownRange();
  return LIVE && (range.start > ABOUT.start || range.end < ABOUT.end);
}

function zoomOut() {
  if (canZoomOut()) setState(rangeState(surroundings(shownRange())));
}

/** @param {string} last */
function presetState(last) {
  return { last, since: "", until: "", ...selectionState(undefined) };
}
