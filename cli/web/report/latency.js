// The latency tab: the watched calls, and for the chosen one its histogram and where its time went.
"use strict";

const SLOWEST_PER_SLICE = 5;
/** A call that has been in flight this long is taken to hang, as `profctl latency` lists it. */
const HANGING_NS = 100e6;

/** @type {Record<string, {title: string, kind: number}>} */
const PARTS = {
  on_cpu: { title: "on CPU", kind: KIND.user },
  run_queue: { title: "run queue", kind: KIND.softirq },
  blocked: { title: "blocked", kind: KIND.kernel },
  unsplit: { title: "ended on another thread", kind: KIND.pseudo },
};

/**
 * @param {string} text
 * @param {string} aside
 */
function heading(text, aside) {
  return element("h2", "", text, element("span", "faint", aside && ` · ${aside}`));
}

/**
 * A line that opens into its stack, innermost first.
 * @param {string} figure
 * @param {string} about
 * @param {Chain} chain
 */
function chainDetails(figure, about, { frames, kernel_frames }) {
  const inwards = (frames ?? []).slice().reverse();
  const items = inwards.map((name, i) => element("li", i < kernel_frames ? "kernel" : "", name));
  const summary = element(
    "summary",
    "",
    element("strong", "", figure),
    element("span", "faint", about),
    element("span", "code", inwards.slice(0, 12).join(" ← ")),
  );
  return element("details", "", summary, element("ol", "code", ...items));
}

/**
 * @param {string} title
 * @param {[number, string, string][]} rows Each has its percentage, its name and a detail.
 */
function shareTable(title, rows) {
  const holder = element("div", "");
  if (rows.length === 0) return holder;
  showTable(holder, {
    rows,
    minor: true,
    columns: [
      shareColumn("Share", (row) => row[0], 100),
      { title, value: (row) => row[1], wide: true },
      { title: "Detail", value: (row) => row[2] },
    ],
  });
  return holder;
}

/** @param {WhyData["locks"][number]} lock */
function lockName({ lock, type, caller }) {
  return `${lock} (${type})${caller && ` in ${caller}`}`;
}

/** @param {WhyData} why */
function whyParts(why) {
  const parts = why.parts.filter((part) => part.ns > 0);
  const colourOf = (/** @type {string} */ part) => kindColour(PARTS[part].kind);
  const pieces = parts.map(({ part, percent }) => {
    const piece = element("span", "");
    Object.assign(piece.style, { flex: `${percent} 0 2px`, background: colourOf(part) });
    return piece;
  });
  const keys = parts.map(({ part, percent, ns }) =>
    legendKey(
      colourOf(part),
      `${PARTS[part].title} ${percent.toFixed(1)}% (${formatDuration(ns)})`,
    ),
  );
  return [
    element("div", "split", ...pieces),
    element("div", "legend", ...keys),
    why.too_few_samples
      ? element("p", "note", "Too few samples fell inside these calls to say more for certain.")
      : "",
    shareTable(
      "Cause",
      why.causes.map((it) => [it.percent, it.cause, `${PARTS[it.part].title}, ±${it.margin.toFixed(0)}`]),
    ),
    shareTable(
      "Calls inside it",
      why.nested.map((it) => [it.percent, it.path.join(" → "), formatDuration(it.sum_ns)]),
    ),
    shareTable(
      "Lock",
      why.locks
        .filter((it) => it.percent >= 0.1)
        .map((it) => [it.percent, lockName(it), formatDuration(it.wait_ns)]),
    ),
  ];
}

/** @param {SingleCall} call */
function singleCall(call) {
  const fields = Object.entries(call.fields ?? {}).map(([key, value]) => `${key}=${value}`);
  const about = [
    formatTime(Date.parse(call.time)),
    `${call.comm} ${call.pid ?? ""}`,
    ...fields,
    call.error,
  ];
  return chainDetails(formatDuration(call.duration_ns), about.filter(Boolean).join(" · "), call);
}

/**
 * The calls that had begun by the end of the span, and had not returned by the end of the window.
 * @param {CallData} call
 * @param {Span} span
 */
function inFlight(call, span) {
  return (call.in_flight_calls ?? []).filter((it) => Date.parse(it.time) <= span.end);
}

/**
 * The age of the oldest call that hangs, or 0.
 * @param {CallData} call
 * @param {Span} span
 */
function hangsFor(call, span) {
  const age = Math.max(0, ...inFlight(call, span).map((it) => it.duration_ns));
  return age >= HANGING_NS ? age : 0;
}

/** All calls: those that hang first, then by their total time. */
const rankedCalls = once(() =>
  Object.values(DATA.latency.calls)
    .map((call) => ({ call, hang: hangsFor(call, ABOUT), sum: timingOf(call, ABOUT).sum }))
    .sort((a, b) => b.hang - a.hang || b.sum - a.sum)
    .map(({ call }) => call),
);

/** @returns {CallData | undefined} */
function chosenCall() {
  return rankedCalls().find((call) => call.name === state.call) ?? rankedCalls()[0];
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
 */
function evidenceCards(call, span) {
  /** @type {[HTMLElement, HTMLElement[]][]} */
  const cards = [
    [
      heading("Still in flight", "with their age at the end of the whole window"),
      inFlight(call, span).map(singleCall),
    ],
    [
      heading("Stacks inside the call", "whole window"),
      (call.why?.stacks ?? []).map((stack) =>
        chainDetails(
          `${stack.percent.toFixed(1)}%`,
          stack.cause || (PARTS[stack.part ?? ""]?.title ?? stack.signal),
          stack,
        ),
      ),
    ],
    [heading("Slowest calls", ""), slowestCalls(call, span).map(singleCall)],
  ];
  return cards
    .filter(([, lines]) => lines.length)
    .map(([title, lines]) => element("div", "card padded", title, ...lines));
}

/**
 * @param {Timing[]} timings
 * @param {Span} span
 * @returns {Column<Timing>[]}
 */
function callColumns(timings, span) {
  const format = (/** @type {number} */ ns) => (ns ? formatDuration(ns) : "-");
  /** @type {Column<Timing>[]} */
  const unfinished = [
    {
      title: "In flight",
      value: ({ call }) => (span === ABOUT ? call.in_flight : inFlight(call, span).length),
      format: formatCount,
    },
    { title: "Hanging for", value: (row) => hangsFor(row.call, span), format },
  ];
  return [
    { title: "Call", value: (row) => row.call.name, wide: true },
    ...(timings.some((row) => row.call.in_flight) ? unfinished : []),
    { title: "Calls", value: (row) => row.count, format: formatCount },
    { title: "Errors", value: (row) => row.errors, format: formatCount },
    {
      title: "Total",
      value: (row) => row.sum,
      format,
      whole: Math.max(...timings.map((row) => row.sum)),
    },
    ...[50, 90, 99].map((percent) => ({
      title: `p${percent}`,
      value: (/** @type {Timing} */ row) => quantile(row, percent / 100),
      format,
    })),
    { title: "Max", value: (row) => row.max, format },
  ];
}

/**
 * @param {CallData} call
 * @param {Span} span
 */
function showLatency(call, span) {
  const rows = rankedCalls()
    .map((it) => timingOf(it, span))
    .sort((a, b) => b.sum - a.sum);
  const timing = timingOf(call, span);
  const canvas = element("canvas", "");
  showTable(byId("calls"), {
    rows,
    usualSort: rows.some((row) => hangsFor(row.call, span)) ? "Hanging for" : "Total",
    columns: callColumns(rows, span),
    choose: (row) => {
      setState({ call: row.call.name });
      /** @type {HTMLElement | null} */ (byId("calls").querySelector(".chosen"))?.focus();
    },
    chosen: (row) => row.call === call,
  });
  byId("histogram").replaceChildren(
    heading(`Latency of ${call.name}`, `${formatCount(timing.count)} calls`),
    timing.buckets.length ? canvas : element("p", "nothing", "No timed call ended in this window."),
  );
  byId("why").replaceChildren(
    heading("Where the time went", "whole window"),
    ...(call.why
      ? whyParts(call.why)
      : [element("p", "nothing", "This probe only counts events.")]),
  );
  byId("evidence").replaceChildren(...evidenceCards(call, span));
  if (timing.buckets.length) drawHistogram(canvas, timing);
}
