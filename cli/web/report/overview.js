// The first screen: whether anything is wrong, and who is busy.
"use strict";

const OVERVIEW_INCIDENTS = 4;

/** What keeps the daemon from recording, and so from noticing an incident. */
function daemonWarnings() {
  const status = ABOUT.status;
  const failed = (status?.collectors ?? []).filter((it) => it.state === "failed");
  return [
    status?.paused_for_ns
      ? `Recording is paused for another ${formatDuration(status.paused_for_ns)}.`
      : "",
    status?.write_error ? `The store cannot be written: ${status.write_error}` : "",
    ...failed.map((it) => `The collector ${it.name} has failed: ${it.summary}`),
  ].filter(Boolean);
}

/**
 * @param {Answer<{rows: Incident[], row_count: number, hidden: number}>} answer
 * @returns {{mood: string, title: string, text: string}}
 */
function verdictOf(answer) {
  const { json } = answer;
  const rows = incidentsIn(answer);
  const preset = selectedSpan() ? undefined : chosenPreset();
  const recent = ABOUT.status?.collecting && preset && preset.length < Infinity;
  const where =
    (recent ? `in the ${preset.title.toLowerCase()}` : "in this window") +
    (chosenFilters().length || ABOUT.filter ? ", for this filter" : "");
  const count = counted(LIVE ? Math.max(json.row_count, rows.length) : rows.length, "incident");
  const ended = Math.max(0, ...rows.map((row) => Date.parse(row.until)));
  const ago = recent
    ? `${formatDuration(Math.max(ABOUT.end - ended, SECOND) * 1e6)} ago`
    : `at ${formatClock(ended)}`;
  const hidden = json.hidden
    ? ` ${counted(json.hidden, "routine or muted incident")} left out.`
    : "";
  if (rows.some((row) => row.ongoing) && ABOUT.status?.collecting)
    return { mood: "bad", title: "Something is wrong now", text: `${count} ${where}.${hidden}` };
  if (rows.length)
    return {
      mood: "warm",
      title: `${count} ${where}`,
      text: `The last one ended ${ago}.${hidden}`,
    };
  if (!json.observed_ns)
    return {
      mood: "faint",
      title: `Nothing was recorded ${where}`,
      text: capital(json.empty ?? ""),
    };
  const watched = LIVE ? `profd watched for ${formatDuration(json.observed_ns)}.` : "";
  return { mood: "good", title: `No incidents ${where}`, text: watched + hidden };
}

/** @param {Answer<{rows: Incident[], row_count: number, hidden: number}>} answer */
function verdictNodes(answer) {
  const { mood, title, text } = verdictOf(answer);
  // Whoever was just paged looks for the latest.
  const rows = incidentsIn(answer).sort(
    (a, b) => Number(b.ongoing) - Number(a.ongoing) || Date.parse(b.until) - Date.parse(a.until),
  );
  const all = button("", () => openTab("Incidents"), "All incidents");
  const actions =
    rows.length > OVERVIEW_INCIDENTS
      ? [all]
      : rows.length || !answer.json.observed_ns
        ? []
        : explainButton();
  const words = element("div", "", element("h2", "", title), element("p", "", text));
  return [
    element("div", `verdict ${mood}`, element("span", "lamp"), words, ...actions),
    ...daemonWarnings().map((warning) => element("p", "text bad", warning)),
    ...rows.slice(0, OVERVIEW_INCIDENTS).map(incidentRow),
  ];
}

/**
 * @param {Panel} panel
 * @param {string} grouping
 * @param {(row: Ranking["rows"][number]) => void} choose
 */
function showRanking(panel, grouping, choose) {
  panel.showCommands(rankingCommand(grouping));
  const ranking = panel.load(() => source.ranking(grouping));
  if (!ranking) return;
  showNotes(panel.notes, ranking.rows.length ? ranking.notes : []);
  if (!panel.isStale(ranking)) return;
  /** @type {Column<Ranking["rows"][number]>[]} */
  const columns = [
    shareColumn("Share", (row) => row.self, ranking.total),
    { title: "CPU time", value: (row) => row.self, format: formatDuration },
    { title: capital(grouping), value: (row) => row.name, wide: true },
  ];
  if (grouping === "function") columns.push({ title: "File", value: (row) => row.dso });
  if (ranking.rows.length)
    showTable(panel.body, { columns, rows: ranking.rows, minor: true, choose });
  else panel.body.replaceChildren(emptyMessage("No CPU time was sampled"));
}

class OverviewTab {
  constructor() {
    this.verdict = newPanel("");
    this.processes = newPanel(
      "Busiest processes",
      button("link end", () => openTab("Processes"), "All processes"),
    );
    this.functions = newPanel(
      "Hottest functions",
      button("link end", () => openTab("CPU"), "Flame graph"),
    );
    this.events = newPanel(
      "Events",
      button("link end", () => openTab("Events"), "All events"),
    );
    this.rankings = element("div", "columns", this.processes.root, this.functions.root);
  }

  /** @returns {Shown} */
  show() {
    const span = chosenSpan();
    showRanking(this.processes, "process", (row) => openWho({ comm: row.name }));
    showRanking(this.functions, "function", (row) => openTab("CPU", functionState(row)));
    this.verdict.showAnswer({ words: ["incidents"], span }, verdictNodes);
    const events = this.events.showAnswer(
      { words: ["events"], span },
      (/** @type {Answer<{rows: MachineEvent[]}>} */ answer) =>
        eventsIn(answer).slice(0, OVERVIEW_INCIDENTS).map(eventRow),
    );
    this.events.root.hidden = !events || eventsIn(events).length === 0;
    return { lead: [this.verdict.root], panels: [this.rankings, this.events.root] };
  }
}
