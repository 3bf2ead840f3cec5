// A watched call's durations over a window: their sums and their histogram.
"use strict";

const HISTOGRAM = { height: 220, top: 22, bottom: 198, side: 22 };

/**
 * @typedef {object} Timing
 * @property {number} count
 * @property {number} errors
 * @property {number} sum
 * @property {number} max
 * @property {{ns: number, count: number}[]} buckets Rising. `ns` is what a quantile in it reads.
 */

/**
 * @param {Pick<CallData, "slices">} call
 * @param {Span} span
 * @returns {Timing}
 */
function timingOf(call, span) {
  const sums = { count: 0, errors: 0, sum: 0, max: 0 };
  /** @type {Map<number, {count: number, exact: number}>} */
  const counts = new Map();
  for (const slice of call.slices.filter((it) => within(it, span))) {
    sums.count += slice.count;
    sums.errors += slice.errors;
    sums.sum += slice.sum;
    sums.max = Math.max(sums.max, slice.max);
    for (const [middle, count, exact] of slice.buckets)
      counts.set(middle, { count: (counts.get(middle)?.count ?? 0) + count, exact });
  }
  const buckets = Array.from(counts, ([middle, { count, exact }]) => ({
    ns: Math.max(count === 1 ? exact : Math.min(middle, sums.max), 1),
    count,
  }));
  return { ...sums, buckets: sums.sum ? buckets.sort((a, b) => a.ns - b.ns) : [] };
}

/**
 * The rule of histogram_quantile(), for a selection. A test compares the two.
 * @param {Timing} timing
 * @param {number} fraction
 */
function quantile(timing, fraction) {
  let left = Math.ceil(timing.count * fraction - 1e-9);
  if (left >= timing.count) return timing.max;
  return timing.buckets.find((bucket) => (left -= bucket.count) <= 0)?.ns ?? 0;
}

/** A logarithmic axis over whole powers of ten, cut into bins. */
class DurationAxis {
  /**
   * @param {Pick<Timing, "buckets">} timing
   * @param {number} bins
   * @param {number} perDecade A bin narrower than the buckets would draw a comb.
   */
  constructor({ buckets }, bins, perDecade = 16) {
    this.low = Math.floor(Math.log10(buckets[0]?.ns ?? 1));
    this.decades = Math.floor(Math.log10(buckets[buckets.length - 1]?.ns ?? 1)) + 1 - this.low;
    this.bins = this.decades * Math.min(Math.floor(bins / this.decades), perDecade);
  }

  /** @param {number} ns */
  place(ns) {
    return (Math.log10(ns) - this.low) / this.decades;
  }

  /** @param {number} bin */
  range(bin) {
    const edges = [bin, bin + 1].map(
      (edge) => 10 ** (this.low + (edge / this.bins) * this.decades),
    );
    return edges.map(formatDuration).join(" to ");
  }

  /** @param {number} most */
  marks(most) {
    const marks = [];
    for (let i = 0; i <= this.decades; i += Math.ceil(this.decades / most))
      marks.push({
        height: i / this.decades,
        text: formatDuration(10 ** (this.low + i)).replace(/\.0+ /, " "),
      });
    return marks;
  }

  /** @param {Pick<Timing, "buckets">} timing */
  count({ buckets }) {
    const counts = Array.from({ length: this.bins }, () => 0);
    for (const { ns, count } of buckets)
      counts[Math.max(0, Math.min(Math.floor(this.place(ns) * this.bins), this.bins - 1))] += count;
    return counts;
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Timing} timing
 */
function drawHistogram(canvas, timing) {
  const pen = freshCanvas(canvas, HISTOGRAM.height);
  const axis = new DurationAxis(timing, 64);
  const counts = axis.count(timing);
  const width = canvas.clientWidth - 2 * HISTOGRAM.side;
  const scale = (HISTOGRAM.bottom - HISTOGRAM.top) / Math.max(...counts);
  const x = (/** @type {number} */ place) => Math.round(HISTOGRAM.side + place * width);
  pen.textAlign = "center";
  pen.fillStyle = kindColour(KIND.kernel);
  counts.forEach((count, bin) => {
    const height = count ? Math.max(count * scale, 2) : 0;
    pen.fillRect(x(bin / axis.bins), HISTOGRAM.bottom - height, width / axis.bins - 1, height);
  });
  pen.fillStyle = themeColour("faint");
  pen.fillRect(x(0), HISTOGRAM.bottom, width, 1);
  for (const { height, text } of axis.marks(8)) {
    pen.fillRect(x(height), HISTOGRAM.bottom, 1, 5);
    pen.fillText(text, x(height), HISTOGRAM.bottom + 14);
  }
  let taken = Infinity;
  for (const percent of [99, 90, 50]) {
    const at = x(axis.place(quantile(timing, percent / 100)));
    if (at > taken - 26) continue;
    taken = at;
    pen.fillText(`p${percent}`, at, 7);
    for (let y = 15; y < HISTOGRAM.bottom; y += 6) pen.fillRect(at, y, 1, 3);
  }
  canvas.onmouseleave = (event) => showTip(event, undefined);
  canvas.onmousemove = (event) => {
    const bin = Math.floor(((event.offsetX - HISTOGRAM.side) / width) * axis.bins);
    const calls = counts[bin];
    showTip(
      event,
      calls
        ? [axis.range(bin), `${formatCount(calls)} calls, ${formatShare(calls, timing.count)}`]
        : undefined,
    );
  };
}
