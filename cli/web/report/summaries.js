// The summaries of signals: what `profctl waits`, `blockers`, `memory` and `locks --user` say.
"use strict";

/**
 * @typedef {Chain & {percent: number, wait_ns: number, state: string}} WaitStack
 * @typedef {{cause: string, percent: number, wait_ns: number, threads: number,
 *   stacks: (WaitStack & {comm: string, type: string})[]}} WaitCause
 *
 * @typedef {{cause: string, wait_ns: number, name: string, pid?: number | null,
 *   container?: string, activity: string}} LeadingBlocker
 *
 * @typedef {object} BlockerFacts
 * @property {string} kind
 * @property {string} name
 * @property {string} summary
 * @property {number} wait_ns
 * @property {number} percent
 * @property {WaitStack[]} stacks
 * @property {(Who & {wait_ns: number})[]} victims
 * @property {(Who & Chain & {waits_on: string})[]} [circle]
 *
 * @typedef {Who & {grown_bytes: number, rss_bytes: number, ended: boolean,
 *   stacks: (Chain & {kept_bytes: number, type: string})[]}} Grower
 */

/**
 * One entry of a ranked list: its figure, a bar for its share, its name, and whatever follows.
 * @param {string} figure
 * @param {number} percent
 * @param {(Node | string)[]} title
 * @param {(Node | string)[]} details
 */
function entry(figure, percent, title, ...details) {
  const bar = element("strong", "figure", figure);
  bar.style.setProperty("--share", `${percent}%`);
  return element("article", "entry", element("h3", "", bar, ...title), ...details);
}

/** @param {string} text */
function aside(text) {
  return element("span", "faint", text);
}

/**
 * profd puts the names of functions between backquotes.
 * @param {string} text
 */
function sentence(text) {
  return text.split("`").map((part, i) => (i % 2 ? element("code", "code", part) : part));
}

/**
 * Its name leads to the blockers of the same victims.
 * @param {LeadingBlocker} blocker
 */
function leadingBlocker({ wait_ns, name, pid, container, activity }) {
  return element(
    "p",
    "behind",
    `${formatDuration(wait_ns)} behind `,
    button("link", () => openTab("Blockers"), nameOfWho({ comm: name, pid, container })),
    ...sentence(activity && `, ${activity}`),
  );
}

/** @param {Answer<{rows: WaitCause[], blockers?: LeadingBlocker[]}>} answer */
function waitNodes({ json }) {
  if (!json.rows.length) return [emptyMessage("No thread was held up", json.empty)];
  return json.rows.map(({ cause, percent, wait_ns, threads, stacks }) =>
    entry(
      formatDuration(wait_ns),
      percent,
      [
        LIVE ? button("link", () => setView(FLAME_VIEW, { cause }), cause) : cause,
        aside(`${percent.toFixed(1)}%, ${formatRate(threads)} threads on average`),
      ],
      ...(json.blockers ?? []).filter((it) => it.cause === cause).map(leadingBlocker),
      ...stacks.map((it) =>
        chainDetails(`${it.percent.toFixed(1)}%`, `${it.comm} (${it.type || it.state})`, it),
      ),
    ),
  );
}

/** @param {Who & BlockerFacts} blocker */
function blockerEntry(blocker) {
  const victims = blocker.victims.flatMap((it) => [
    whoLink(it, "waits"),
    aside(formatDuration(it.wait_ns)),
  ]);
  const isProcess = blocker.kind === "thread" && blocker.pid;
  return entry(
    formatDuration(blocker.wait_ns),
    blocker.percent,
    [
      isProcess ? whoLink(blocker) : blocker.name,
      aside(`${blocker.percent.toFixed(1)}% of the waiting`),
    ],
    element("p", "", ...sentence(blocker.summary)),
    element("p", "names", aside("Held up"), ...victims),
    ...(blocker.circle ?? []).map((it) =>
      chainDetails("waits", `${nameOfWho(it)} on a ${it.waits_on}`, it),
    ),
    ...blocker.stacks
      .slice(0, 3)
      .map((it) => chainDetails(`${it.percent.toFixed(0)}%`, it.state, it)),
  );
}

/**
 * @typedef {{total_ns: number, unassigned_ns: number,
 *   unassigned: {cause: string, wait_ns: number}[]}} Unassigned
 * @param {Unassigned} reply
 */
function unassignedEntry({ total_ns, unassigned_ns, unassigned }) {
  const percent = (100 * unassigned_ns) / total_ns;
  const causes = unassigned.map((it) => `${it.cause} ${formatDuration(it.wait_ns)}`);
  return entry(
    formatDuration(unassigned_ns),
    percent,
    ["[unassigned]", aside(`${percent.toFixed(1)}% of the waiting`)],
    element("p", "", `No blocker is known for these waits: ${causes.join(", ")}.`),
  );
}

/** @param {Answer<{rows: (Who & BlockerFacts)[]} & Unassigned>} answer */
function blockerNodes({ json }) {
  const entries = json.rows.map(blockerEntry);
  if (json.unassigned_ns) entries.push(unassignedEntry(json));
  return entries.length ? entries : [emptyMessage("No blocker was found", json.empty)];
}

/** @param {Answer<{rows: Grower[], machine?: {name: string, change_bytes: number}[]}>} answer */
function growthNodes({ json }) {
  const changes = (json.machine ?? [])
    .filter((it) => it.change_bytes)
    .map((it) => `${it.name.replaceAll("_", " ")} ${formatChange(it.change_bytes, formatSize)}`);
  const most = Math.max(...json.rows.map((row) => row.grown_bytes), 1);
  const entries = json.rows.map((row) =>
    entry(
      formatChange(row.grown_bytes, formatSize),
      Math.max((100 * row.grown_bytes) / most, 0),
      [
        button("link", () => openWho(row, "memory", { view: FLAME_VIEW }), nameOfWho(row)),
        aside(
          row.ended ? "has ended" : row.rss_bytes ? `${formatSize(row.rss_bytes)} resident` : "",
        ),
      ],
      ...row.stacks.map((it) =>
        chainDetails(formatSize(it.kept_bytes), it.type === "shared" ? "shared" : "", it),
      ),
    ),
  );
  return [
    changes.length
      ? element("div", "text faint", `The machine's memory: ${changes.join(", ")}.`)
      : "",
    ...(entries.length ? entries : [emptyMessage("No process grew", json.empty)]),
  ];
}

/**
 * @typedef {object} Summary
 * @property {string} title Of its view.
 * @property {string[]} words
 * @property {(answer: Answer<never>) => (Node | string)[]} draw
 * @property {boolean} [leads] Its tab opens on it, and not on the flame graph.
 * @property {string} [signal] As in Command.
 */

/** By signal. */
const SUMMARIES = new Map(
  /** @type {[string, Summary][]} */ ([
    ["waits", { title: "Summary", words: ["waits"], draw: waitNodes, signal: "waits" }],
    ["locks", { title: "In programs", words: ["locks", "--user"], draw: answerNodes }],
    ["memory", { title: "Growth", words: ["memory"], draw: growthNodes, leads: true }],
    ["blockers", { title: "Summary", words: ["blockers"], draw: blockerNodes, leads: true }],
  ]),
);
