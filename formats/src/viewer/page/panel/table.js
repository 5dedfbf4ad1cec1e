// A table that sorts and filters. Its names come first, and stay in view when it is scrolled sideways.

import { button, element } from "#page/dom.js";
import { counted, duration } from "#page/format.js";
import { textOf, valueOf } from "#page/model/causes.js";
import { changed, state } from "#page/state.js";

/** @import { View } from "#page/panel/tabs.js" */

/** More rows are added when the reader asks. */
const ROWS_AT_ONCE = 200;
const MAX_INDENTS = 10;

/** @type {(ns: number | null) => Cell} */
export const timeCell = (ns) => ({ text: ns === null ? "-" : duration(ns), value: ns });

/** @type {(value: number | null, format?: (value: number) => string) => Cell} */
export const numberCell = (value, format = String) => ({ text: value === null ? "-" : format(value), value });

/** @type {(part: number, whole: number) => Cell} */
export const shareCell = (part, whole) => numberCell((100 * part) / (whole || 1), (share) => share.toFixed(1));

/**
 * The table is one stop for Tab. The arrows move between its rows, and Enter clicks one. No other key is taken.
 * @param {HTMLTableSectionElement} body
 */
export function listenToRowKeys(body) {
  body.addEventListener("keydown", (event) => {
    const row = event.target;
    if (!(row instanceof HTMLTableRowElement) || event.ctrlKey || event.metaKey || event.altKey) return;
    const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
    if (event.key === "Enter") row.click();
    else if (next instanceof HTMLElement) next.focus();
    else return;
    event.preventDefault();
  });
  body.addEventListener("focusin", ({ target }) => {
    if (target instanceof HTMLTableRowElement) for (const row of body.rows) row.tabIndex = row === target ? 0 : -1;
  });
}

/** @param {Table} table */
function chosenRows({ headings, rows }) {
  const [wanted, column] = [state.filter.trim().toLowerCase(), headings.indexOf(state.sort.replace(/^-/, ""))];
  const kept = rows.filter(({ cells }) => !wanted || cells.some((cell) => textOf(cell).toLowerCase().includes(wanted)));
  if (column < 0) return kept;
  const [collator, sign] = [new Intl.Collator("en", { numeric: true }), state.sort.startsWith("-") ? -1 : 1];
  /** @type {(a: Cell, b: Cell) => number} */
  const compare = (a, b) =>
    typeof a === "string" ? collator.compare(a, textOf(b)) : (a.value ?? -1) - (valueOf(b) ?? -1);
  return kept.sort((a, b) => sign * compare(a.cells[column], b.cells[column]));
}

/**
 * @param {Table} table
 * @returns {View}
 */
export function tableView(table) {
  const { headings, nameColumn, rows, note } = table;
  const columns = [nameColumn, ...[...headings.keys()].filter((column) => column !== nameColumn)];
  const classOf = (/** @type {number} */ column) => (typeof (rows[0]?.cells[column] ?? "") === "string" ? "text" : "");

  /** @param {number} column */
  function headingOf(column) {
    const name = headings[column];
    // Numbers are first sorted with the largest on top, and text from A.
    const [first, second] = classOf(column) ? [name, `-${name}`] : [`-${name}`, name];
    const sorter = button(
      "",
      () => {
        state.sort = state.sort === first ? second : first;
        changed("options");
      },
      name,
    );
    sorter.dataset.focus = `sort ${name}`;
    const heading = element("th", classOf(column), sorter);
    if (state.sort.replace(/^-/, "") === name) heading.ariaSort = state.sort === name ? "ascending" : "descending";
    return heading;
  }

  /** @param {TableRow} row */
  function lineOf({ cells, depth = 0, isMinor, isFailed, activate }) {
    const shown = columns.map((column) => element("td", classOf(column), textOf(cells[column])));
    for (const cell of shown.filter((it) => it.className)) cell.title = cell.textContent;
    if (!state.sort) shown[0].style.paddingLeft = `${16 + Math.min(depth, MAX_INDENTS) * 12}px`;
    const line = element(
      "tr",
      [isMinor && "minor", isFailed && "failed", activate && "leads"].filter(Boolean).join(" "),
      ...shown,
    );
    line.tabIndex = -1;
    // A drag across a cell is for copying its text.
    if (activate) line.addEventListener("click", () => getSelection()?.isCollapsed !== false && activate());
    return line;
  }

  const [body, footer] = [element("tbody", ""), element("p", "")];
  /** @param {number} count */
  function fillRows(count) {
    const chosen = chosenRows(table);
    body.replaceChildren(...chosen.slice(0, count).map(lineOf));
    if (body.rows[0]) body.rows[0].tabIndex = 0;
    const more = chosen.length - body.rows.length;
    const showMore = button("link", () => fillRows(5 * count), `Show more (${counted(more, "row")} left)`);
    footer.replaceChildren(more ? showMore : chosen.length ? "" : "No rows.", " ", note ?? "");
  }
  fillRows(ROWS_AT_ONCE);
  listenToRowKeys(body);

  const filter = Object.assign(element("input", ""), {
    type: "search",
    placeholder: "Filter rows",
    ariaLabel: "Filter rows",
    value: state.filter,
  });
  filter.addEventListener("input", () => {
    state.filter = filter.value;
    fillRows(ROWS_AT_ONCE);
    changed("options");
  });
  const head = element("thead", "", element("tr", "", ...columns.map(headingOf)));
  const isWhole = state.range && table.isWholeRecording;
  const tools = [filter, ...(isWhole ? [element("span", "warning", "This table is for the whole recording.")] : [])];
  return { tools, contents: [element("table", "", head, body), footer] };
}
