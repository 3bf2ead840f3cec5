// The latency tab: the watched calls, and for the chosen one its histogram and where its time went.
"use strict";

const STACKS_PER_CALL = 12;
/** A saved page has the split of a call's time only for all of its window. */
const WHY_SCOPE = LIVE ? "" : "whole window";

/** @type {Record<string, {title: string, kind: number}>} */
const PARTS = {
  on_cpu: { title: "on CPU", kind: KIND.user },
  run_queue: { title: "run queue", kind: KIND.softirq },
  blocked: { title: "blocked", kind: KIND.kernel },
  unsplit: { title: "ended on another thread", kind: KIND.pseudo },
};

/**
 * @param {string} title
 * @param {[number, string, string][]} rows Each has its percentage, its name and a detail.
 */
function shareTable(title, rows) {
  const holder = element("div", "");
  if (rows.length === 0) return holder;
  return showTable(holder, {
    rows,
    minor: true,
    columns: [
      shareColumn("Share", (row) => row[0], 100),
      { title, value: (row) => row[1], wide: true },
      { title: "Detail", value: (row) => row[2] },
    ],
  });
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
      why.causes.map((it) => [
        it.percent,
        it.cause,
        `${PARTS[it.part].title}, ±${it.margin.toFixed(0)}`,
      ]),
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
    call.container,
    ...fields,
    call.error,
  ];
  return chainDetails(formatDuration(call.duration_ns), about.filter(Boolean).join(" · "), call);
}

/** @param {CallDetail} detail */
function evidenceCards({ why, inFlight, slowest }) {
  const stacks = (why?.stacks ?? [])
    .slice(0, STACKS_PER_CALL)
    .map((stack) =>
      chainDetails(
        `${stack.percent.toFixed(1)}%`,
        stack.cause || (PARTS[stack.part ?? ""]?.title ?? stack.signal),
        stack,
      ),
    );
  /** @type {[HTMLElement, HTMLElement[]][]} */
  const cards = [
    [
      heading("Still in flight", `with their age at the end of the ${WHY_SCOPE || "window"}`),
      inFlight.map(singleCall),
    ],
    [heading("Stacks inside the call", WHY_SCOPE), stacks],
    [heading("Slowest calls", ""), slowest.map(singleCall)],
  ];
  return cards
    .filter(([, lines]) => lines.length)
    .map(([title, lines]) => element("div", "card padded", title, ...lines));
}

/**
 * @param {CallRow[]} rows
 * @returns {Column<CallRow>[]}
 */
function callColumns(rows) {
  const format = (/** @type {number} */ ns) => (ns ? formatDuration(ns) : "-");
  /** @type {Column<CallRow>[]} */
  const unfinished = [
    { title: "In flight", value: (row) => row.inFlight, format: formatCount },
    { title: "Hanging for", value: (row) => row.hang, format },
  ];
  return [
    { title: "Call", value: (row) => row.name, wide: true },
    ...(rows.some((row) => row.inFlight) ? unfinished : []),
    { title: "Calls", value: (row) => row.count, format: formatCount },
    { title: "Errors", value: (row) => row.errors, format: formatCount },
    {
      title: "Total",
      value: (row) => row.sum,
      format,
      whole: Math.max(...rows.map((row) => row.sum)),
    },
    ...["p50", "p90", "p99"].map((title, i) => ({
      title,
      value: (/** @type {CallRow} */ row) => row.quantiles[i],
      format,
    })),
    { title: "Max", value: (row) => row.max, format },
  ];
}

/**
 * @param {string} name
 * @param {CallDetail} detail
 */
function showCall(name, detail) {
  const { timing, why } = detail;
  const canvas = element("canvas", "");
  byId("histogram").replaceChildren(
    heading(`Latency of ${name}`, `${formatCount(timing.count)} calls`),
    timing.buckets.length ? canvas : element("p", "nothing", "No timed call ended in this window."),
  );
  byId("why").replaceChildren(
    heading("Where the time went", WHY_SCOPE),
    ...(why ? whyParts(why) : [element("p", "nothing", "No time was spent in this call.")]),
  );
  byId("evidence").replaceChildren(...evidenceCards(detail));
  if (timing.buckets.length) drawHistogram(canvas, timing);
}

class LatencyTab {
  constructor() {
    this.list = new Panel(byId("calls"));
    this.single = new Panel(byId("call"));
    /** The call that was shown last. Its chart stays while the next list is on its way. */
    this.name = "";
  }

  /**
   * @param {CallRow[]} rows
   * @param {CallRow} chosen
   */
  showList(rows, chosen) {
    const hadFocus = this.list.body.contains(document.activeElement);
    showTable(this.list.body, {
      rows: rows.slice().sort(compareCalls),
      usualSort: rows.some((row) => row.hang) ? "Hanging for" : "Total",
      columns: callColumns(rows),
      choose: (row) => setState({ call: row.name }),
      chosen: (row) => row === chosen,
    });
    if (hadFocus) /** @type {HTMLElement} */ (this.list.body.querySelector(".chosen"))?.focus();
  }

  /** @returns {Shown} */
  show() {
    const command = { words: ["latency"], span: chosenSpan() };
    this.list.showCommands(command);
    const calls = this.list.load(() => source.calls());
    const chosen = calls?.rows.find((row) => row.name === state.call) ?? calls?.rows[0];
    const name = (this.name = calls ? (chosen?.name ?? "") : state.call || this.name);
    const notes = [...(LIVE ? limitsOf(command) : []), ...(calls?.notes ?? [])];
    this.single.root.hidden = calls
      ? !chosen
      : Boolean(this.list.failure) || !this.single.sources.length;
    this.single.root.setAttribute("aria-busy", String(!calls));
    if (calls && this.list.isStale(calls)) {
      if (chosen) this.showList(calls.rows, chosen);
      else
        this.list.body.replaceChildren(
          emptyMessage(
            "No watched call was made",
            "The command 'profctl probe' lists and adds the calls that are timed.",
          ),
        );
    }
    if (chosen) {
      this.single.showCommands(...callCommands(chosen));
      const detail = this.single.load(() => source.call(chosen));
      if (detail && this.single.isStale(detail)) showCall(chosen.name, detail);
    }
    return {
      title: name || "Latency",
      notes,
      chart: name ? () => source.callChart(name) : undefined,
    };
  }
}
