// The reports of `forkline stats`, for the whole recording or for the selected time.

import { counted } from "#page/format.js";
import { textOf } from "#page/model/causes.js";
import { processById } from "#page/model/processes.js";
import { tableForRange } from "#page/panel/reports_in_range.js";
import { findByName } from "#page/search.js";
import { state } from "#page/state.js";
import { goTo } from "#page/timeline/navigate.js";

/** The columns whose text names events or functions. */
const SEARCHED_HEADINGS = ["Range", "Name", "Operation"];

/**
 * @param {Report} report
 * @returns {Table}
 */
export function reportTable(report) {
  const table = state.range && tableForRange(report, state.range);
  if (table) return table;
  const { headings, nameColumn } = report;
  const isSearched = SEARCHED_HEADINGS.includes(headings[nameColumn]);
  const rows = report.rows.toSorted(
    (a, b) => Number(a.isMinor) - Number(b.isMinor) || Number(a.isLibrary) - Number(b.isLibrary),
  );
  const tableRows = rows.map(({ cells, depth, isMinor, process: id }) => {
    const process = processById.get(id ?? -1);
    // The timeline has functions, and no lines.
    const name = textOf(cells[nameColumn]).replace(/\d+\)$/, report.name === "python_line_sum" ? "…" : "$&");
    const activate = isSearched ? () => findByName(name, process) : process && (() => goTo(process));
    return { cells, depth, isMinor, activate };
  });
  const more = report.allRows - rows.length;
  const note = more ? `This page leaves out ${counted(more, "more row")}, which forkline stats has.` : "";
  return { headings, nameColumn, rows: tableRows, note, isWholeRecording: true };
}
