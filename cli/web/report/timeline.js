// The timeline: a chart of the whole window, on which dragging selects a part of it.
"use strict";

const TIMELINE = { height: 104, top: 6, bottom: 84, left: 56 };

/**
 * @typedef {object} Chart What the timeline shows. Heights run from 0 at the foot to 1.
 * @property {Span[]} slices Where something was recorded; the rest is drawn as a gap.
 * @property {(slice: number) => {from: number, to: number, colour: string, alpha?: number}[]} cells
 * @property {(slice: number) => string[]} describe
 * @property {{height: number, text: string}[]} marks
 * @property {HTMLElement[]} legend
 */

class Timeline {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
    /** @type {Chart | undefined} */
    this.chart = undefined;
    /** @type {number | undefined} Where the drag began. */
    this.anchor = undefined;
    this.canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.anchor = event.offsetX;
    };
    this.canvas.onpointermove = (event) => {
      if (this.anchor === undefined) return showTip(event, this.describe(event.offsetX));
      const span = this.dragged(event.offsetX);
      this.draw(span);
      showTip(event, span && [formatSpan(span)]);
    };
    this.canvas.onpointerup = (event) => {
      if (this.anchor === undefined) return;
      const span = this.dragged(event.offsetX);
      this.anchor = undefined;
      showTip(event, undefined);
      selectSpan(span);
    };
    // The browser took the touch over, to scroll.
    this.canvas.onpointercancel = (event) => {
      this.anchor = undefined;
      showTip(event, undefined);
      this.draw(selectedSpan());
    };
    this.canvas.onpointerleave = (event) => showTip(event, undefined);
    this.canvas.onkeydown = (event) => this.onKey(event);
  }

  /**
   * Left and Right move the selection by a slice. With Shift they move only its end.
   * @param {KeyboardEvent} event
   */
  onKey(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const slices = this.chart?.slices ?? [];
    const span = selectedSpan();
    if (!step || event.altKey || slices.length === 0) return;
    event.preventDefault();
    const chosen = slices.flatMap((slice, index) => (span && within(slice, span) ? [index] : []));
    if (chosen.length === 0) return selectSpan(slices[step > 0 ? 0 : slices.length - 1]);
    const [first, last] = [chosen[0] + (event.shiftKey ? 0 : step), chosen[chosen.length - 1] + step];
    if (first >= 0 && first <= last && last < slices.length)
      selectSpan({ start: slices[first].start, end: slices[last].end }, true);
  }

  /** @param {number} time */
  x(time) {
    const share = (time - ABOUT.start) / Math.max(ABOUT.end - ABOUT.start, 1);
    return Math.round(TIMELINE.left + share * (this.canvas.clientWidth - TIMELINE.left));
  }

  /** @param {number} height */
  y(height) {
    return TIMELINE.bottom - height * (TIMELINE.bottom - TIMELINE.top);
  }

  /**
   * The span of the slices that the drag has touched. A click touches one.
   * @param {number} x
   * @returns {Span | undefined}
   */
  dragged(x) {
    const [from, to] = [Math.min(x, this.anchor ?? x), Math.max(x, this.anchor ?? x)];
    const touched = this.chart?.slices.filter(
      ({ start, end }) => this.x(end) > from && this.x(start) <= to,
    );
    return touched?.length
      ? { start: touched[0].start, end: touched[touched.length - 1].end }
      : undefined;
  }

  /** @param {number} x */
  describe(x) {
    if (!this.chart || x < TIMELINE.left) return undefined;
    const index = this.chart.slices.findIndex(
      ({ start, end }) => x >= this.x(start) && x < this.x(end),
    );
    if (index < 0) return ["Nothing was recorded here"];
    return [formatSpan(this.chart.slices[index]), ...this.chart.describe(index)];
  }

  /** @param {CanvasRenderingContext2D} pen */
  drawTimes(pen) {
    const steps = [
      1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800,
    ];
    const least = ((ABOUT.end - ABOUT.start) * 100) / this.canvas.clientWidth;
    const step =
      steps.map((seconds) => seconds * 1000).find((ms) => ms >= least) ??
      Math.ceil(least / 864e5) * 864e5;
    pen.textAlign = "center";
    for (
      let time = Math.ceil((ABOUT.start + ABOUT.offset) / step) * step - ABOUT.offset;
      time <= ABOUT.end;
      time += step
    ) {
      const text = formatTime(time);
      const label = text.endsWith("00:00:00")
        ? text.slice(5, 10)
        : text.slice(11, step < 60000 ? 19 : 16);
      pen.fillRect(this.x(time), TIMELINE.bottom, 1, 4);
      if (this.x(time) < this.canvas.clientWidth - 24)
        pen.fillText(label, this.x(time), TIMELINE.bottom + 13);
    }
  }

  /**
   * Hatches the plot, and wipes it where something was recorded.
   * @param {CanvasRenderingContext2D} pen
   * @param {Span[]} slices
   */
  drawGaps(pen, slices) {
    const width = this.canvas.clientWidth;
    pen.strokeStyle = themeColour("rule");
    for (let x = 0; x < width + TIMELINE.bottom; x += 7) {
      pen.moveTo(x, 0);
      pen.lineTo(x - TIMELINE.bottom, TIMELINE.bottom);
    }
    pen.stroke();
    pen.clearRect(0, 0, TIMELINE.left, TIMELINE.height);
    pen.clearRect(0, 0, width, TIMELINE.top);
    for (const { start, end } of slices)
      pen.clearRect(this.x(start) - 1, 0, this.x(end) - this.x(start) + 2, TIMELINE.height);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Span} span
   */
  drawSelection(pen, span) {
    const [from, to] = [this.x(span.start), this.x(span.end)];
    pen.globalAlpha = 0.68;
    pen.fillStyle = themeColour("card");
    pen.fillRect(TIMELINE.left, 0, from - TIMELINE.left, TIMELINE.bottom);
    pen.fillRect(to, 0, this.canvas.clientWidth - to, TIMELINE.bottom);
    pen.globalAlpha = 1;
    pen.strokeStyle = themeColour("accent");
    pen.lineWidth = 2;
    pen.strokeRect(from, 1, to - from - 1, TIMELINE.bottom);
  }

  /** @param {Span | undefined} selection */
  draw(selection) {
    const pen = freshCanvas(this.canvas, TIMELINE.height);
    const chart = this.chart;
    if (!chart) return;
    this.drawGaps(pen, chart.slices);
    pen.textAlign = "right";
    for (const { height, text } of chart.marks) {
      pen.fillStyle = themeColour("rule");
      pen.fillRect(TIMELINE.left - 4, Math.round(this.y(height)), this.canvas.clientWidth, 1);
      pen.fillStyle = themeColour("faint");
      pen.fillText(text, TIMELINE.left - 7, this.y(height));
    }
    pen.fillStyle = themeColour("faint");
    this.drawTimes(pen);
    chart.slices.forEach(({ start, end }, index) => {
      const width = Math.max(this.x(end) - this.x(start), 1);
      for (const { from, to, colour, alpha } of chart.cells(index)) {
        pen.fillStyle = colour;
        pen.globalAlpha = alpha ?? 1;
        pen.fillRect(
          this.x(start),
          this.y(to),
          width > 5 ? width - 1 : width,
          this.y(from) - this.y(to),
        );
      }
    });
    pen.globalAlpha = 1;
    if (selection) this.drawSelection(pen, selection);
  }
}

/**
 * The next round number: 1, 2, 4 or 5 times a power of ten.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 5].find((factor) => factor * power >= value * 0.995) ?? 10);
}

/**
 * Bars of each slice's rate, stacked by the kind of code.
 * @param {Model} model
 * @returns {Chart}
 */
function loadChart(model) {
  const { slices } = model;
  const loads = slices.map((slice) => model.byKind(slice));
  const sums = loads.map((load) => load.reduce((a, b) => a + b));
  const most = roundUp(Math.max(...sums, 0) || 1);
  const kinds = Object.values(KIND).filter((kind) => loads.some((load) => load[kind] > 0));
  const nameOf = (/** @type {number} */ kind) =>
    kind === KIND.pseudo ? "unknown" : KIND_NAMES[kind];
  return {
    slices,
    cells(index) {
      let to = 0;
      return kinds.map((kind) => ({
        from: to,
        to: (to += loads[index][kind] / most),
        colour: kindColour(kind),
      }));
    },
    describe: (index) => [
      `${formatRate(sums[index])} ${model.data.rateName}`,
      ...kinds
        .filter((kind) => loads[index][kind] > 0)
        .map((kind) => `${nameOf(kind)}: ${formatRate(loads[index][kind])}`),
    ],
    marks: [0, 0.5, 1].map((height) => ({ height, text: formatRate(height * most) })),
    legend: Object.values(KIND)
      .filter((kind) => kind === KIND.user || kind === KIND.kernel || kinds.includes(kind))
      .map((kind) => legendKey(kindColour(kind), nameOf(kind))),
  };
}
