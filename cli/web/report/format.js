// Figures as profctl prints them, and times in the zone of the machine that wrote the page.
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
 * "2026-12-25 03:15:00", with milliseconds if it has any.
 * @param {number} ms
 */
function formatTime(ms) {
  return new Date(ms + ABOUT.offset).toISOString().replace("T", " ").replace(/(\.000)?Z$/, "");
}

/**
 * Either end can be given to `profctl --since`, which takes a time with no date for today's.
 * @param {Span} span
 */
function formatSpan(span) {
  const [start, end] = [formatTime(span.start), formatTime(span.end)];
  const today = formatTime(Date.now()).slice(0, 10);
  const short = start.startsWith(today) && end.startsWith(today);
  return `${start} to ${short ? end.slice(11) : end} ${ABOUT.zone}`;
}
