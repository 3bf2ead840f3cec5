// The timeline: a chart with the incidents and events above it. Dragging selects a part of it.
"use strict";

/** Incidents are marked above `strip`, and events between that and the chart. */
const TIMELINE = { height: 118, strip: 10, top: 20, bottom: 98, left: 56 };

/**
 * @typedef {Span & {colour: string, band: boolean, lines: string[], open: () => void}} Marker
 *   An incident, which is a band, or an event.
 */

class Timeline {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
    /** @type {Chart | undefined} */
    this.chart = undefined;
    /** @type {Span} */
    this.range = { start: 0, end: 1 };
    /** @type {Marker[]} */
    this.markers = [];
    /** @type {Span | undefined} */
    this.baseline = undefined;
    /** @type {number | undefined} Where the drag began. */
    this.anchor = undefined;
    this.canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      const marker = this.markerAt(event);
      if (marker) return marker.open();
      this.canvas.setPointerCapture(event.pointerId);
      this.anchor = event.offsetX;
    };
    this.canvas.onpointermove = (event) => {
      const marker = this.markerAt(event);
      this.canvas.style.cursor = marker ? "pointer" : "";
      if (this.anchor === undefined)
        return showTip(event, marker?.lines ?? this.describe(event.offsetX));
      const span = this.dragged(event.offsetX);
      this.draw(span);
      showTip(event, span && [formatSpan(span)]);
    };
    this.canvas.onpointerup = (event) => {
      if (this.anchor === undefined) return;
      const span = this.dragged(event.offsetX);
      this.anchor = undefined;
      showTip(event, undefined);
      selectAndApproach(span);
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
    if (event.ctrlKey || event.metaKey) return;
    if (["+", "=", "Enter"].includes(event.key)) return selectAndApproach(selectedSpan());
    if (event.key === "-") return zoomOut();
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const slices = this.chart?.slices ?? [];
    const span = selectedSpan();
    if (!step || event.altKey || slices.length === 0) return;
    event.preventDefault();
    const chosen = slices.flatMap((slice, index) => (span && within(slice, span) ? [index] : []));
    if (chosen.length === 0) return selectSpan(slices[step > 0 ? 0 : slices.length - 1]);
    const [first, last] = [
      chosen[0] + (event.shiftKey ? 0 : step),
      chosen[chosen.length - 1] + step,
    ];
    if (first >= 0 && first <= last && last < slices.length)
      selectSpan({ start: slices[first].start, end: slices[last].end }, true);
  }

  /** @param {number} time */
  x(time) {
    const share = (time - this.range.start) / Math.max(lengthOf(this.range), 1);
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

  /** @param {PointerEvent} event */
  markerAt({ offsetX, offsetY }) {
    if (offsetY >= TIMELINE.top) return undefined;
    const near = this.markers.filter(
      (it) => offsetX >= this.x(it.start) - 5 && offsetX <= this.x(it.end) + 5,
    );
    return near.find((it) => it.band === offsetY < TIMELINE.strip) ?? near[0];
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
    const step = roundStep((lengthOf(this.range) * 100) / this.canvas.clientWidth);
    const { offset } = zoneAt(this.range.end);
    pen.textAlign = "center";
    for (
      let time = Math.ceil((this.range.start + offset) / step) * step - offset;
      time <= this.range.end;
      time += step
    ) {
      const text = formatTime(time);
      const label =
        text.endsWith("00:00:00") || step >= DAY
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
    pen.globalAlpha = 0.6;
    pen.fillStyle = themeColour("card");
    pen.fillRect(TIMELINE.left, 0, from - TIMELINE.left, TIMELINE.bottom);
    pen.fillRect(to, 0, this.canvas.clientWidth - to, TIMELINE.bottom);
    pen.globalAlpha = 1;
    pen.strokeStyle = themeColour("accent");
    pen.lineWidth = 2;
    pen.strokeRect(from, 1, to - from - 1, TIMELINE.bottom);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Span} span
   */
  drawBaseline(pen, span) {
    const [from, to] = [Math.max(this.x(span.start), TIMELINE.left), this.x(span.end)];
    if (to <= from) return;
    pen.strokeStyle = pen.fillStyle = themeColour("ink");
    pen.lineWidth = 1;
    pen.setLineDash([4, 3]);
    pen.strokeRect(
      from + 0.5,
      TIMELINE.top - 2.5,
      to - from - 1,
      TIMELINE.bottom - TIMELINE.top + 3,
    );
    pen.textAlign = "left";
    if (to - from > 54) pen.fillText("baseline", from + 4, TIMELINE.top + 6);
  }

  /** @param {CanvasRenderingContext2D} pen */
  drawMarkers(pen) {
    // The first is the weightiest, and so is drawn last.
    for (const { start, end, colour, band } of this.markers.slice().reverse()) {
      const from = Math.min(Math.max(this.x(start), TIMELINE.left), this.canvas.clientWidth - 6);
      const width = Math.max(this.x(end) - from, 6);
      pen.fillStyle = colour;
      pen.beginPath();
      if (band) pen.rect(from, 2, width, TIMELINE.strip - 3);
      else pen.arc(from, TIMELINE.strip + 4, 3.5, 0, 2 * Math.PI);
      pen.fill();
      pen.globalAlpha = 0.1;
      if (band) pen.fillRect(from, TIMELINE.strip - 2, width, TIMELINE.bottom - TIMELINE.strip + 2);
      pen.globalAlpha = 1;
    }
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
      if (!overlap({ start: start + 1, end: end - 1 }, this.range)) return;
      start = Math.max(start, this.range.start);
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
    this.drawMarkers(pen);
    if (this.baseline) this.drawBaseline(pen, this.baseline);
  }
}
