// Figures as profctl prints them, and times in the zone of the machine that was profiled.
"use strict";

/** @param {number} value */
function threeDigits(value) {
  return value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

/** @param {number} ns */
function formatDuration(ns) {
  if (ns < 999.5) return `${Math.round(ns)} ns`;
  if (ns < 999.5e3) return `${threeDigits(ns / 1e3)} µs`;
  if (ns < 999.5e6) return `${threeDigits(ns / 1e6)} ms`;
  if (ns < 99.95e9) return `${threeDigits(ns / 1e9)} s`;
  const seconds = Math.round(ns / 1e9);
  const [count, units] = seconds < 3600 ? [seconds, "ms"] : [Math.round(seconds / 60), "hm"];
  return `${Math.floor(count / 60)}${units[0]} ${String(count % 60).padStart(2, "0")}${units[1]}`;
}

/** @param {number} count */
function formatCount(count) {
  return Math.round(count).toLocaleString("en-US");
}

/** @param {number} bytes */
function formatSize(bytes) {
  let power = 0;
  for (; bytes >= 999.5 && power < 6; power++) bytes /= 1024;
  return power ? `${threeDigits(bytes)} ${"KMGTPE"[power - 1]}B` : `${Math.round(bytes)} B`;
}

/** @type {Record<Unit, (value: number) => string>} */
const FORMAT_VALUE = { ns: formatDuration, events: formatCount, bytes: formatSize };

/** @param {number} rate */
function formatRate(rate) {
  return rate >= 1000 ? formatCount(rate) : String(Number(rate.toPrecision(3)));
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(2)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} text */
function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {number} change
 * @param {(value: number) => string} format
 */
function formatChange(change, format) {
  return (change < 0 ? "-" : "+") + format(Math.abs(change));
}

/** @type {Record<string, (value: number) => string>} The units of the machine's figures and of symptoms. */
const FORMAT_MEASURE = {
  ...FORMAT_VALUE,
  percent: (value) => `${formatRate(value)}%`,
  share: (value) => `${formatRate(100 * value)}%`,
  bytes_per_second: (value) => `${formatSize(value)}/s`,
  per_second: (value) => `${formatRate(value)}/s`,
  hertz: (value) => `${threeDigits(value / 1e9)} GHz`,
};

/**
 * @param {number} value
 * @param {string} unit
 */
function formatMeasure(value, unit) {
  return FORMAT_MEASURE[unit]?.(value) ?? `${formatRate(value)} ${unit}`;
}

/** @param {number} ms */
function zoneAt(ms) {
  return ABOUT.zones.filter((zone) => zone.start <= ms).pop() ?? ABOUT.zones[0];
}

/**
 * "2026-12-25 03:15:00", with milliseconds if it has any.
 * @param {number} ms
 */
function formatTime(ms) {
  return new Date(ms + zoneAt(ms).offset)
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z$/, "");
}

/**
 * Either end can be given to `profctl --since`, which takes a time with no date for today's.
 * @param {Span} span
 */
function formatSpan(span) {
  const [start, end] = [formatTime(span.start), formatTime(span.end)];
  const today = formatTime(Date.now()).slice(0, 10);
  const short = start.startsWith(today) && end.startsWith(today);
  return `${start} to ${short ? end.slice(11) : end} ${zoneAt(span.end).name}`;
}

/**
 * To the second, and with no date if that is the day on which the page ends.
 * @param {number} ms
 */
function formatClock(ms) {
  const text = formatTime(ms).slice(0, 19);
  return text.startsWith(formatTime(ABOUT.end).slice(0, 10)) ? text.slice(11) : text;
}

/**
 * For a menu: to the minute, unless the span is short.
 * @param {Span} span
 */
function formatShortSpan({ start, end }) {
  const short = (/** @type {number} */ ms) =>
    formatClock(ms)
      .replace(/^\d{4}-/, "")
      .slice(0, end - start < 600e3 ? undefined : -3);
  return `${short(start)} to ${short(end)}`;
}

/**
 * RFC 3339 with the machine's offset, which means the same wherever it is pasted.
 * @param {number} ms
 */
function formatStamp(ms) {
  const { offset } = zoneAt(ms);
  const distance = new Date(Math.abs(offset)).toISOString().slice(11, 16);
  return formatTime(ms).replace(" ", "T") + (offset ? (offset < 0 ? "-" : "+") + distance : "Z");
}
