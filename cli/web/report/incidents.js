// The tabs of what happened: incidents, the explanation of one, events, and changes from a baseline.
"use strict";

/**
 * @typedef {{id: string, since: string, until: string, ongoing: boolean, kind: string, state: string,
 *   summary: string, harm: string, cause: string}} Incident
 * @typedef {Who & Chain & {time: string, last_time: string, count: number, kind: string, summary: string,
 *   log?: string[]}} MachineEvent
 * @typedef {Who & Chain & {kind: string, summary: string, function: string, signal: string}} Cause
 *
 * @typedef {object} Finding As io.profd.incidents.Explain answers.
 * @property {string} [id]
 * @property {string} since
 * @property {string} until
 * @property {boolean} ongoing
 * @property {string} kind
 * @property {string} summary
 * @property {Who} victim
 * @property {{summary: string}[]} symptoms
 * @property {Cause[]} causes
 * @property {string} confidence
 * @property {string} confidence_reason
 * @property {string[]} changes
 * @property {string[]} evidence
 * @property {string[]} ruled_out
 * @property {{title: string, unit: string, since: string, step_ns: number, values: (number | null)[], peak: string}} [chart]
 * @property {string[]} next
 */

const GRAVE_EVENTS = ["oom-kill", "crash", "restart-loop", "hung-task", "kernel-warning"];

/** @param {MachineEvent} event */
function spanOfEvent({ time, last_time }) {
  return spanOfRow({ since: time, until: last_time });
}

/**
 * A saved page has those of its whole window, and keeps the ones that reach into the selection.
 * @param {Answer<{rows: Incident[]}>} answer
 */
function incidentsIn({ json }) {
  const { start, end } = chosenSpan();
  return json.rows.filter((row) => overlap(spanOfRow(row), { start: start + 1, end: end - 1 }));
}

/** @param {Answer<{rows: MachineEvent[]}>} answer */
function eventsIn({ json }) {
  return json.rows.filter((row) => LIVE || overlap(spanOfEvent(row), chosenSpan()));
}

/** @param {Pick<Incident, "since" | "until" | "ongoing">} incident */
function describeWhen(incident) {
  const span = spanOfRow(incident);
  if (incident.ongoing) return `since ${formatClock(span.start)}, still going on`;
  return (
    formatClock(span.start) +
    (lengthOf(span) >= SECOND ? `, for ${formatDuration(lengthOf(span) * 1e6)}` : "")
  );
}

/**
 * @param {string} kind
 * @param {boolean} grave
 */
function kindTag(kind, grave) {
  return element("span", grave ? "tag grave" : "tag", kind.replaceAll("-", " "));
}

/** @param {Incident} incident */
function incidentRow(incident) {
  return button(
    "incident",
    () => openIncident(incident),
    kindTag(incident.kind, incident.state === "raised"),
    element(
      "span",
      "story",
      element("strong", "", ...sentence(incident.harm || incident.summary)),
      element("span", "", ...sentence(incident.harm ? incident.cause : "")),
    ),
    element("span", incident.ongoing ? "when bad" : "when", describeWhen(incident)),
  );
}

/**
 * The changes that select an event and what led up to it.
 * @param {MachineEvent} event
 */
function eventWindow(event) {
  const { start, end } = spanOfEvent(event);
  const step = intervalAt(start);
  return selectionState(
    { start: start - (start % step) - 6 * step, end: end - (end % step) + step },
    true,
  );
}

/** @param {MachineEvent} event */
function eventRow(event) {
  const when =
    formatClock(Date.parse(event.time)) +
    (event.count > 1 ? `, ${counted(event.count, "time")}` : "");
  const story = element("span", "story", element("span", "", ...sentence(event.summary)));
  const look = () =>
    openWho(event, event.kind === "oom-kill" ? "memory" : "cpu", eventWindow(event));
  if (event.pid) story.firstElementChild?.append(" ", button("link", look, "What it did before"));
  if (event.frames?.length) story.append(chainDetails("", "", event));
  if (event.log?.length) story.append(element("pre", "code", event.log.join("\n")));
  return element(
    "div",
    "incident",
    kindTag(event.kind, GRAVE_EVENTS.includes(event.kind)),
    story,
    element("span", "when", when),
  );
}

/** What the timeline marks: the incidents and events of its range, as far as they are known. */
function timelineMarkers() {
  const ask = (/** @type {string} */ name) =>
    optional(() => source.answer({ words: [name], span: shownRange() }));
  const incidents = /** @type {Answer<{rows: Incident[]}> | undefined} */ (ask("incidents"));
  const events = /** @type {Answer<{rows: MachineEvent[]}> | undefined} */ (ask("events"));
  /** @type {Marker[]} */
  const markers = [
    ...(incidents?.json.rows ?? []).map((it) => ({
      ...spanOfRow(it),
      band: true,
      colour: themeColour("bad"),
      lines: [it.summary, describeWhen(it)],
      open: () => openIncident(it),
    })),
    ...(events?.json.rows ?? []).map((it) => ({
      start: Date.parse(it.time),
      end: Date.parse(it.time),
      band: false,
      colour: themeColour(GRAVE_EVENTS.includes(it.kind) ? "bad" : "faint"),
      lines: [it.summary, formatClock(Date.parse(it.time))],
      open: () => openTab("Events", eventWindow(it)),
    })),
  ];
  return {
    markers: markers.filter((it) => overlap(it, shownRange())),
    count: incidents ? incidentsIn(incidents).length : 0,
  };
}

/**
 * The views that look closer at a cause of this kind.
 * @param {Finding} finding
 * @param {Cause} cause
 */
function causeActions(finding, cause) {
  const { signal } = cause;
  const window = selectionState(spanOfRow(finding), true);
  const look = {
    ...window,
    incident: state.incident,
    view: FLAME_VIEW,
    ...(signal === "waits" && { all: "1" }), // A plain sleep counts as idle.
    ...(cause.function && { search: cause.function, fn: cause.function }),
  };
  const actions = [];
  if (filterFor(cause))
    actions.push(
      button("primary", () => openWho(cause, signal, look), `Profile of ${nameOfWho(cause)}`),
    );
  if (filterFor(finding.victim) && ["stall", "slow-calls"].includes(finding.kind))
    actions.push(
      button(
        "",
        () => openWho(finding.victim, "waits", { ...window, view: "Summary" }),
        `Waits of ${nameOfWho(finding.victim)}`,
      ),
    );
  if (finding.kind === "stall")
    actions.push(
      button("", () => openTab("Blockers", { ...window, ...NO_FILTERS }), "All blockers"),
    );
  if (LIVE) actions.push(button("", () => openTab("Changes", window), "What else changed"));
  else
    actions.push(
      button(
        "",
        () => openTab("CPU", { ...window, base: "before" }),
        "Compare with the time before",
      ),
    );
  return element("div", "actions", ...actions);
}

/**
 * @param {string} title
 * @param {string[] | undefined} sentences
 */
function sentenceList(title, sentences) {
  if (!sentences?.length) return "";
  const items = sentences.map((text) => element("li", "", ...sentence(text)));
  return element("div", "", element("h4", "", title), element("ul", "", ...items));
}

/**
 * @param {Finding} finding
 * @param {Cause} cause
 * @param {number} rank
 */
function causeBox(finding, cause, rank) {
  const sure = `${finding.confidence} confidence${finding.confidence_reason && `: ${finding.confidence_reason}`}`;
  return element(
    "div",
    rank ? "cause" : "cause first",
    element("h4", "", rank ? "Also" : "Cause", aside(rank ? "" : sure)),
    element("p", "", ...sentence(cause.summary)),
    cause.frames?.length ? frameList(cause, cause.function) : "",
    causeActions(finding, cause),
  );
}

/** @param {Finding} finding */
function findingNode(finding) {
  const { chart } = finding;
  const picture = chart?.values?.length
    ? element(
        "div",
        "",
        element("h4", "", capital(chart.title), aside(chart.peak && `peak ${chart.peak}`)),
        sparkline(chart.values, Date.parse(chart.since), chart.step_ns / 1e6, chart.unit),
      )
    : "";
  return element(
    "article",
    "finding",
    element("p", "", kindTag(finding.kind, true), aside(describeWhen(finding))),
    element("h3", "", ...sentence(finding.summary)),
    element(
      "div",
      "columns",
      element("div", "", ...finding.causes.map((cause, rank) => causeBox(finding, cause, rank))),
      element(
        "div",
        "facts",
        picture,
        sentenceList(
          "Symptoms",
          finding.symptoms?.map((it) => it.summary).filter((it) => !finding.summary.includes(it)),
        ),
        sentenceList("What changed just before", finding.changes),
        sentenceList("Evidence", finding.evidence),
        sentenceList("Ruled out", finding.ruled_out),
      ),
    ),
    finding.next.length ? element("h4", "", "Dig further") : "",
    ...finding.next.map((line) =>
      commandLine(line.includes("--file") ? line : line.replace(/^profctl/, programText)),
    ),
  );
}

/** @param {Answer<{findings: Finding[], verdict?: string, ruled_out?: string[]}>} answer */
function findingNodes({ json }) {
  if (json.findings.length) return json.findings.map(findingNode);
  if (json.empty) return [emptyMessage("Nothing to explain", json.empty)];
  return [
    element(
      "article",
      "finding facts",
      element("h3", "", capital(json.verdict ?? "")),
      sentenceList("Looked at", json.ruled_out),
    ),
  ];
}

/** @returns {Command} */
function explainCommand() {
  return state.incident
    ? { words: wordsWithOperand("explain", state.incident) }
    : { words: ["explain"], span: chosenSpan() };
}

function explainButton() {
  return source.knows(["explain"])
    ? [button("", () => openTab("Explain", { incident: "" }), "Explain this window")]
    : [];
}

/** @param {Answer<{rows: Incident[]}>} answer */
function incidentNodes(answer) {
  const rows = incidentsIn(answer);
  if (rows.length) return rows.map(incidentRow);
  if (!answer.json.observed_ns)
    return [emptyMessage("Nothing was recorded in this window", answer.json.empty)];
  return [
    stateMessage("No incidents in this window", "", ...explainButton(), ...clearFiltersButton()),
  ];
}

/** @param {Answer<{rows: MachineEvent[]}>} answer */
function eventNodes(answer) {
  const rows = eventsIn(answer);
  return rows.length
    ? rows.map(eventRow)
    : [emptyMessage("No events in this window", answer.json.empty)];
}

/** @returns {Command} */
function changesCommand() {
  const baseline = baselineSpan();
  return {
    words: ["diff", ...(baseline ? windowWords(baseline, "base-") : [])],
    span: chosenSpan(),
  };
}

/** @param {Answer<{base: Header}>} answer */
function changeNodes(answer) {
  return answerNodes(answer, (row) => {
    const base = baselineState(spanOfRow(answer.json.base));
    if (row.kind === "latency") return () => openTab("Latency", { call: row.name });
    if (!ABOUT.signals.some((it) => it.name === row.kind)) return () => openTab("Machine");
    return () =>
      openTab(tabOfSignal(row.kind ?? ""), {
        ...base,
        view: FLAME_VIEW,
        search: row.symbol ?? row.comm ?? "",
      });
  });
}
