// The data of a saved page. Profiles and calls were saved in slices, and so follow the selection.
"use strict";

const SLOWEST_PER_SLICE = 5;

/**
 * The calls that had begun by the end of the span, and had not returned by the end of the window.
 * @param {CallData} call
 * @param {Span} span
 */
function inFlight(call, span) {
  return (call.in_flight_calls ?? []).filter((it) => Date.parse(it.time) <= span.end);
}

/**
 * Each slice has its own few slowest calls, so that many are known for any selection.
 * @param {CallData} call
 * @param {Span} span
 * @returns {SingleCall[]}
 */
function slowestCalls(call, span) {
  if (span === ABOUT) return call.slowest ?? [];
  return call.slices
    .flatMap((slice) => (within(slice, span) ? slice.slowest : []))
    .sort((a, b) => b.duration_ns - a.duration_ns)
    .slice(0, SLOWEST_PER_SLICE)
    .map((it) => ({ ...it, ...DATA.latency.stacks[it.stack] }));
}

/**
 * @param {CallData} call
 * @param {Span} span
 * @returns {CallRow}
 */
function savedCallRow(call, span) {
  const timing = timingOf(call, span);
  return {
    ...timing,
    name: call.name,
    quantiles: [0.5, 0.9, 0.99].map((fraction) => quantile(timing, fraction)),
    inFlight: span === ABOUT ? call.in_flight : inFlight(call, span).length,
    hang: hangOf(inFlight(call, span)),
  };
}

/**
 * Bars of each slice's rate, stacked by the kind of code.
 * @param {Model} model
 */
function kindChart(model) {
  const loads = model.slices.map((slice) => model.byKind(slice));
  const kinds = Object.values(KIND).filter(
    (kind) => kind === KIND.user || kind === KIND.kernel || loads.some((load) => load[kind] > 0),
  );
  const slices = model.slices.map(({ start, end, observed }, i) => ({
    start,
    end,
    rates: kinds.map((kind) => rateOf(model.data, loads[i][kind], observed)),
  }));
  const series = kinds.map((kind) => ({
    name: kind === KIND.pseudo ? "unknown" : KIND_NAMES[kind],
    colour: kindColour(kind),
  }));
  return barChart(model.data, slices, series);
}

/** @implements {Source} */
class SavedSource {
  signals() {
    return DATA.signals;
  }

  /**
   * @param {string} signal
   * @param {boolean} [isBaseline]
   */
  wholeModel(signal, isBaseline) {
    const data = DATA.signals.find((it) => it.name === signal) ?? DATA.signals[0];
    return derive(data, isBaseline ? "baseline" : "window", () => new Model(data));
  }

  /**
   * @param {string} signal
   * @param {Span} span
   * @param {ModelRequest} request
   */
  model(signal, span, { isBaseline }) {
    return this.wholeModel(signal, isBaseline).select(span);
  }

  /** @param {string} signal */
  chart(signal) {
    const model = this.wholeModel(signal);
    return derive(model, `chart ${isDark()}`, () => kindChart(model));
  }

  /** @param {string} name */
  callChart(name) {
    const call = DATA.latency.calls[name];
    const heat = (/** @type {Span} */ { start, end }) => {
      const timing = timingOf(call, { start, end });
      return { start, end, ...timing, p50: quantile(timing, 0.5), p99: quantile(timing, 0.99) };
    };
    return derive(call, `chart ${isDark()}`, () => heatChart(DATA.signals[0].slices.map(heat)));
  }

  /** @param {string} grouping */
  ranking(grouping) {
    const model = this.model("cpu", chosenSpan(), {});
    return derive(model, `${grouping} ${formatSpan(chosenSpan())}`, () => {
      const rows = model.flat(grouping).filter((row) => row.self > 0);
      rows.sort((a, b) => b.self - a.self);
      return { rows: rows.slice(0, OVERVIEW_ROWS), total: model.total[0], notes: model.data.notes };
    });
  }

  /** The order is that of the whole window, so that the leading call stays as the selection moves. */
  calls() {
    const { calls, notes } = DATA.latency;
    const ranked = derive(calls, "ranked", () =>
      Object.values(calls)
        .map((call) => savedCallRow(call, ABOUT))
        .sort(compareCalls),
    );
    return { rows: ranked.map(({ name }) => savedCallRow(calls[name], chosenSpan())), notes };
  }

  /** @param {CallRow} row */
  call({ name }) {
    const [call, span] = [DATA.latency.calls[name], chosenSpan()];
    return {
      timing: timingOf(call, span),
      why: call.why,
      slowest: slowestCalls(call, span),
      inFlight: inFlight(call, span),
    };
  }

  /** @param {Command} command */
  answer({ words }) {
    const answer = DATA.answers[JSON.stringify(words)];
    if (!answer) throw new Failure("unsaved", "The command below shows it, on the machine itself.");
    if ("refused" in answer) throw new Failure("refused", answer.refused);
    return answer;
  }

  /** @param {string[]} words */
  knows(words) {
    return JSON.stringify(words) in DATA.answers;
  }

  refresh() {}
}
