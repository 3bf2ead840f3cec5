// A watched call's durations over a window: their sums, their histogram and their heat map.
"use strict";

const HISTOGRAM = { height: 220, top: 22, bottom: 198, side: 22 };

/**
 * @typedef {object} Timing
 * @property {CallData} call
 * @property {number} count
 * @property {number} errors
 * @property {number} sum
 * @property {number} max
 * @property {{ns: number, count: number}[]} buckets Rising. `ns` is what a quantile in it reads.
 */

/**
 * @param {CallData} call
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
  return { call, ...sums, buckets: sums.sum ? buckets.sort((a, b) => a.ns - b.ns) : [] };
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
   * @param {Timing} timing
   * @param {number} bins
   */
  constructor({ buckets }, bins) {
    this.low = Math.floor(Math.log10(buckets[0]?.ns ?? 1));
    this.decades = Math.floor(Math.log10(buckets[buckets.length - 1]?.ns ?? 1)) + 1 - this.low;
    // A bin much narrower than a few buckets would draw a comb.
    this.bins = this.decades * Math.min(Math.floor(bins / this.decades), 16);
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

  /** @param {Timing} timing */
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

/**
 * How many calls took how long, in each slice.
 * @param {CallData | undefined} call
 * @returns {Chart}
 */
function heatChart(call) {
  const { slices } = DATA.signals[0];
  if (!call) return { slices, cells: () => [], describe: () => [], marks: [], legend: [] };
  const axis = new DurationAxis(timingOf(call, ABOUT), 20);
  const timings = slices.map((slice) => timingOf(call, slice));
  const counts = timings.map((timing) => axis.count(timing));
  const most = Math.log1p(Math.max(...counts.flat()));
  const colour = themeColour("accent");
  return {
    slices,
    cells: (index) =>
      counts[index].flatMap((count, bin) =>
        count
          ? [
              {
                from: bin / axis.bins,
                to: (bin + 1) / axis.bins,
                colour,
                alpha: 0.15 + (0.85 * Math.log1p(count)) / most,
              },
            ]
          : [],
      ),
    describe(index) {
      const timing = timings[index];
      const quantiles = [50, 99].map(
        (percent) => `p${percent} ${formatDuration(quantile(timing, percent / 100))}`,
      );
      return [
        `${formatCount(timing.count)} calls`,
        timing.sum ? `${quantiles.join(", ")}, max ${formatDuration(timing.max)}` : "",
      ];
    },
    marks: most > 0 ? axis.marks(3) : [],
    legend: [legendKey(colour, "stronger colour means more calls")],
  };
}
