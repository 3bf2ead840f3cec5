// Tables that sort by any column, and show their rows a batch at a time.
"use strict";

const TABLE_BATCH = 200;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} value What it sorts by.
 * @property {(value: number) => string} [format] Makes it a column of numbers.
 * @property {number} [whole] Draws each number as a bar, as a share of this.
 * @property {(row: Row) => string} [colour] Of a swatch before the text.
 * @property {boolean} [wide]
 */

/**
 * @template Row
 * @typedef {object} TableSpec
 * @property {Column<Row>[]} columns
 * @property {Row[]} rows
 * @property {string} [usualSort] A column's title. The default is the first.
 * @property {boolean} [minor] Its order is not kept in the address.
 * @property {(row: Row) => void} [choose]
 * @property {(row: Row) => boolean} [chosen]
 */

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row} row
 */
function tableCell(column, row) {
  const value = column.value(row);
  if (!column.format) {
    const text = String(value) || "-";
    const cell = element(
      "td",
      column.wide ? "name wide" : "name",
      column.colour ? legendKey(column.colour(row), text) : text,
    );
    cell.title = text;
    cell.dataset.title = column.title;
    return cell;
  }
  const cell = element(
    "td",
    column.whole ? "number share" : "number",
    column.format(Number(value)),
  );
  cell.dataset.title = column.title;
  if (column.whole) cell.style.setProperty("--share", formatShare(Number(value), column.whole));
  return cell;
}

/**
 * A drag that selects text in the row is no click.
 * @param {HTMLElement} line
 * @param {() => void} choose
 */
function makeChoosable(line, choose) {
  line.tabIndex = 0;
  line.onclick = () => getSelection()?.type !== "Range" && choose();
  line.onkeydown = (event) => {
    if (event.key !== "Enter" || event.target !== line) return;
    event.preventDefault();
    choose();
  };
}

/**
 * @template Row
 * @param {TableSpec<Row>} spec
 * @param {Row} row
 */
function tableRow({ columns, choose, chosen }, row) {
  const line = element(
    "tr",
    chosen?.(row) ? "chosen" : "",
    ...columns.map((column) => tableCell(column, row)),
  );
  line.querySelector(".share")?.classList.add("lead");
  if (choose) makeChoosable(line, () => choose(row));
  return line;
}

/**
 * Numbers fall and text rises, unless the order is reversed.
 * @template Row
 * @param {HTMLElement} holder
 * @param {TableSpec<Row>} spec
 */
function showTable(holder, spec, sort = spec.minor ? "" : state.sort) {
  const { columns } = spec;
  const titled = (/** @type {string | undefined} */ title) =>
    columns.find((column) => column.title === title);
  const asked = titled(sort.replace(/^-/, ""));
  const reversed = asked !== undefined && sort.startsWith("-");
  const sorted = asked ?? titled(spec.usualSort) ?? columns[0];
  const falling = Boolean(sorted.format) !== reversed;
  const rows = spec.rows.slice().sort((a, b) => {
    const [x, y] = falling
      ? [sorted.value(b), sorted.value(a)]
      : [sorted.value(a), sorted.value(b)];
    return x < y ? -1 : x > y ? 1 : 0;
  });
  const headings = columns.map((column, index) => {
    const resort = () => {
      const next = (column === sorted && !reversed ? "-" : "") + column.title;
      if (spec.minor) showTable(holder, spec, next);
      else setState({ sort: next }, true);
      holder.querySelectorAll("button")[index].focus();
    };
    const cell = element("th", column.format ? "number" : "", button("", resort, column.title));
    if (column === sorted) cell.setAttribute("aria-sort", falling ? "descending" : "ascending");
    return cell;
  });
  const body = element("tbody", "");
  const more = button("more", showMore);
  function showMore() {
    const shown = body.rows.length;
    body.append(
      ...rows.slice(shown, shown + Math.max(shown, TABLE_BATCH)).map((row) => tableRow(spec, row)),
    );
    more.textContent = `Show more (${formatCount(body.rows.length)} of ${formatCount(rows.length)} rows)`;
    more.hidden = body.rows.length === rows.length;
  }
  showMore();
  holder.replaceChildren(
    element("table", "", element("thead", "", element("tr", "", ...headings)), body),
    more,
  );
  return holder;
}

/**
 * A column of shares.
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @param {number} whole
 * @returns {Column<Row>}
 */
function shareColumn(title, value, whole) {
  return { title, value, whole, format: (part) => formatShare(part, whole) };
}
