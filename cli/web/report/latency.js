// The latency tab: the watched calls, and for the chosen one its histogram and where its time went.
"use strict";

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
    order: { title: "Share", reversed: false },
    columns: [
      shareColumn("Share", (row) => row[0], 100),
      { title, value: (row) => row[1], wide: true },
      { title: "Detail", value: (row) => row[2] },
    ],
  });
  return holder;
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
        .map((it) => [it.percent, it.lock, `${it.type}, ${formatDuration(it.wait_ns)}`]),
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
 * @param {CallData} call
 * @param {Span} span
 */
function evidenceCards(call, span) {
  const began = (/** @type {SingleCall} */ it) => {
    const start = Date.parse(it.time);
    return start <= span.end && start + it.duration_ns / 1e6 >= span.start;
  };
  /** @type {[HTMLElement, HTMLElement[]][]} */
  const cards = [
    [
      heading("Still in flight", "with their age at the end"),
      (call.in_flight_calls ?? []).map(singleCall),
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
    [heading("Slowest calls", ""), (call.slowest ?? []).filter(began).map(singleCall)],
  ];
  return cards
    .filter(([, lines]) => lines.length)
    .map(([title, lines]) => element("div", "card padded", title, ...lines));
}

/**
 * @param {Timing[]} timings
 * @returns {Column<Timing>[]}
 */
function callColumns(timings) {
  const format = (/** @type {number} */ ns) => (ns ? formatDuration(ns) : "-");
  return [
    { title: "Call", value: (row) => row.call.name, wide: true },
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
 * @param {Order} order
 * @param {(call: CallData) => void} choose
 */
function showLatency(call, span, order, choose) {
  const rows = DATA.latency.calls.map((it) => timingOf(it, span));
  const timing = timingOf(call, span);
  const canvas = element("canvas", "");
  showTable(byId("calls"), {
    rows,
    order,
    columns: callColumns(rows),
    choose: (row) => choose(row.call),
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
