// What the timeline can show: stacked bars, or a heat map of a call's durations. And small charts.
"use strict";

/**
 * @typedef {object} Chart Heights run from 0 at the foot to 1.
 * @property {Span[]} slices Where something was recorded; the rest is drawn as a gap.
 * @property {(slice: number) => {from: number, to: number, colour: string, alpha?: number}[]} cells
 * @property {(slice: number) => string[]} describe
 * @property {{height: number, text: string}[]} marks
 * @property {HTMLElement[]} legend
 *
 * @typedef {{name: string, colour: string, choose?: () => void}} Series
 * @typedef {Span & Pick<Timing, "count" | "max" | "buckets"> & {p50: number, p99: number}} HeatSlice
 */

/**
 * The next round number: one digit, and then zeros.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((factor) => factor * power >= value * 0.995) ?? 10);
}

/**
 * Time over time counts cores or threads. Any other value is counted per second.
 * @param {Signal} signal
 * @param {number} value
 * @param {number} observed
 */
function rateOf(signal, value, observed) {
  return (value / Math.max(observed, 1)) * (signal.unit === "ns" ? 1 : 1e9);
}

/**
 * @param {Signal} signal
 * @param {number} rate
 */
function describeRate(signal, rate) {
  if (signal.unit === "bytes") return `${formatSize(rate)}/s`;
  const figure = formatRate(rate);
  return `${figure} ${figure === "1" ? signal.rateName.replace(/s\b/, "") : signal.rateName}`;
}

/**
 * @param {Signal} signal
 * @param {(Span & {rates: number[]})[]} slices Each has a rate for each series.
 * @param {Series[]} series
 * @returns {Chart}
 */
function barChart(signal, slices, series) {
  const sums = slices.map(({ rates }) => rates.reduce((a, b) => a + b, 0));
  const peak = Math.max(...sums, 0) || 1;
  const isSize = signal.unit === "bytes";
  const scale = isSize ? 1024 ** Math.max(Math.floor(Math.log2(peak) / 10), 0) : 1;
  const most = roundUp(peak / scale) * scale;
  const perSecond = (/** @type {number} */ rate) => `${formatSize(rate).replace(/\.0+ /, " ")}/s`;
  const format = isSize ? perSecond : formatRate;
  return {
    slices,
    cells(index) {
      let to = 0;
      return series.map(({ colour }, i) => ({
        from: to,
        to: (to += slices[index].rates[i] / most),
        colour,
      }));
    },
    describe: (index) => [
      describeRate(signal, sums[index]),
      ...series.flatMap(({ name }, i) =>
        slices[index].rates[i] > 0 ? [`${name}: ${format(slices[index].rates[i])}`] : [],
      ),
    ],
    marks: [0, 0.5, 1].map((height) => ({ height, text: format(height * most) })),
    legend: series.map(({ name, colour, choose }) =>
      choose ? button("quiet", choose, legendKey(colour, name)) : legendKey(colour, name),
    ),
  };
}

/**
 * How many calls took how long, in each slice.
 * @param {HeatSlice[]} slices
 * @param {number} [perDecade]
 * @returns {Chart}
 */
function heatChart(slices, perDecade) {
  const buckets = slices.flatMap((slice) => slice.buckets).sort((a, b) => a.ns - b.ns);
  const axis = new DurationAxis({ buckets }, 20, perDecade);
  const counts = slices.map((slice) => axis.count(slice));
  const most = Math.log1p(Math.max(0, ...counts.flat()));
  const colour = themeColour("accent");
  return {
    slices,
    cells: (index) =>
      counts[index].flatMap((count, bin) => {
        const alpha = 0.15 + (0.85 * Math.log1p(count)) / most;
        return count ? [{ from: bin / axis.bins, to: (bin + 1) / axis.bins, colour, alpha }] : [];
      }),
    describe(index) {
      const { count, p50, p99, max } = slices[index];
      const figures = `p50 ${formatDuration(p50)}, p99 ${formatDuration(p99)}, max ${formatDuration(max)}`;
      return [counted(count, "call"), max ? figures : ""];
    },
    marks: most > 0 ? axis.marks(3) : [],
    legend: [legendKey(colour, "stronger colour means more calls")],
  };
}

/**
 * A small chart of one figure, from zero up. It stretches, so it is never drawn again.
 * @param {(number | null)[]} values
 * @param {number} start
 * @param {number} step
 * @param {string} unit
 */
function sparkline(values, start, step, unit) {
  const shape = (/** @type {string} */ tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag);
  // A figure that stays near nothing should not look like a mountain.
  const most = Math.max(...values.map((value) => value ?? 0), unit === "percent" ? 10 : 1e-9);
  const [picture, area, line] = [shape("svg"), shape("path"), shape("path")];
  const heights = values.map((value) => (value === null ? null : 99 - (96 * value) / most));
  const tops = heights.map((y, x) =>
    y === null ? "" : `${(heights[x - 1] ?? null) === null ? "M" : "L"}${x} ${y}h1`,
  );
  area.setAttribute(
    "d",
    heights.map((y, x) => (y === null ? "" : `M${x} 100V${y}h1V100z`)).join(""),
  );
  line.setAttribute("d", tops.join(""));
  picture.setAttribute("viewBox", `0 0 ${values.length || 1} 100`);
  picture.setAttribute("preserveAspectRatio", "none");
  picture.setAttribute("aria-hidden", "true");
  picture.append(area, line);
  const holder = element("div", "sparkline", picture);
  holder.onpointerleave = (event) => showTip(event, undefined);
  holder.onpointermove = (event) => {
    const { left, width } = holder.getBoundingClientRect();
    const index = Math.floor(((event.clientX - left) / width) * values.length);
    const value = values[index] ?? null;
    const text = value === null ? "Nothing was recorded here" : formatMeasure(value, unit);
    showTip(event, [text, formatClock(start + index * step)]);
  };
  return holder;
}
