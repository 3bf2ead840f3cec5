// Shows what a command would have printed, with its tables as tables. cli/web/answer.c writes this.
"use strict";

/**
 * @typedef {object} Line
 * @property {"text" | "heading" | "row" | "detail"} kind
 * @property {[string, string][]} spans Each has its text and its style.
 * @property {boolean} [cells] Its spans are the cells of a table.
 * @property {("number" | "name" | "word")[]} [columns] It is the first line of a table with these.
 * @property {RowJson} [row]
 *
 * @typedef {Who & {symbol?: string, dso?: string, kind?: string, name?: string}} RowJson
 * @typedef {{since: string, until: string, observed_ns: number, empty?: string}} Header
 * @typedef {(row: RowJson, key?: FilterKey) => (() => void) | undefined} Chooser What a click on a
 *   row does, or on its cell for this key.
 */

/**
 * @template Json
 * @typedef {{json: Header & Json, lines: Line[], notes: string[], filter: string}} Answer
 *   `json` is what --json prints. `filter` has those of a saved page's filters that the command took.
 */

/** @param {Line} line */
function textOf(line) {
  return line.spans.map(([text]) => text).join("");
}

/** @param {Line} line */
function spanNodes(line) {
  return line.spans.map(([text, style]) => (style ? element("span", style, text) : text));
}

/**
 * The title, the window and the filter are on the page already.
 * @param {Line[]} lines
 */
function withoutHeader(lines) {
  const known = /^(\d{4}-\d\d-\d\d .* to |Filter:|Only the cgroup |Window: )/;
  return lines.filter((line, i) => i > 4 || line.cells || (i > 0 && !known.test(textOf(line))));
}

/**
 * @param {Line[]} lines The first has the columns.
 * @param {Chooser} [chooser]
 */
function answerTable(lines, chooser) {
  const kinds = lines[0].columns ?? [];
  const rows = lines.filter((line) => line.kind === "row" && line.cells);
  const titles = lines[0].kind === "heading" ? lines[0].spans.map(([text]) => text) : [];
  const longest = kinds.map((_, i) =>
    rows.reduce((most, row) => Math.max(most, row.spans[i]?.[0].length ?? 0), 0),
  );
  const names = kinds.map((kind, i) => (kind === "number" ? 0 : longest[i]));
  const wide = titles.includes("Command")
    ? titles.indexOf("Command")
    : names.lastIndexOf(Math.max(...names));
  const lead = Math.max(titles.indexOf("CPU"), titles.indexOf("Change"), kinds.indexOf("number"));
  const cell = (/** @type {[string, string]} */ [text, style], /** @type {number} */ i) => {
    const node = element("td", `${kinds[i] ?? ""} ${i === wide ? "name wide" : ""} ${style}`, text);
    node.dataset.title = titles[i] ?? "";
    if (kinds[i] !== "number") node.title = text;
    if (text === "-") node.classList.add("blank");
    if (i === lead) node.classList.add("lead");
    if (i === lead && /^[\d.]+%$/.test(text)) {
      node.classList.add("share");
      node.style.setProperty("--share", text);
    }
    return node;
  };
  const body = lines
    .filter((line) => line.kind !== "heading")
    .map((line) => {
      if (!line.cells) {
        const detail = element("td", "detail", ...spanNodes(line));
        detail.colSpan = kinds.length;
        return element("tr", "", detail);
      }
      const row = element("tr", "", ...line.spans.map(cell));
      const choose = line.row && chooser?.(line.row);
      if (choose) makeChoosable(row, choose);
      for (const key of /** @type {const} */ (["unit", "container"])) {
        const [node, narrow] = [
          row.cells[titles.indexOf(capital(key))],
          line.row?.[key] && chooser?.(line.row, key),
        ];
        if (!node || !narrow) continue;
        node.classList.add("link");
        node.onclick = (event) => {
          event.stopPropagation();
          narrow();
        };
      }
      return row;
    });
  const head = element("tr", "", ...titles.map((title, i) => element("th", kinds[i], title)));
  const table = element("table", "printed", element("thead", "", head), element("tbody", ""));
  for (const row of body) table.tBodies[0].append(row);
  return element("div", "scroll", table);
}

/**
 * Text that is laid out with spaces needs a font of even width.
 * @param {Line[]} lines
 */
function answerText(lines) {
  const aligned = lines.some(
    (line) => /^ | {3}/.test(textOf(line)) && !/^Baseline:/.test(textOf(line)),
  );
  const nodes = lines.map((line) => element("div", "", ...spanNodes(line)));
  return element("div", aligned ? "text code aligned" : "text", ...nodes);
}

/**
 * @param {Answer<unknown>} answer
 * @param {Chooser} [chooser]
 */
function answerNodes({ json, lines }, chooser) {
  if (json.empty) return [emptyMessage("Nothing to show", json.empty)];
  /** @type {Line[][]} */
  const blocks = [[]];
  for (const line of withoutHeader(lines)) {
    const inTable = Boolean(blocks[blocks.length - 1][0]?.columns);
    if (line.columns || !line.spans.length || (inTable && line.kind === "text")) blocks.push([]);
    if (line.spans.length) blocks[blocks.length - 1].push(line);
  }
  return blocks
    .filter((block) => block.length)
    .map((block) => (block[0].columns ? answerTable(block, chooser) : answerText(block)));
}
