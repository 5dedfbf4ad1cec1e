// The table of every process.

import { about } from "#page/data.js";
import { bytes, counted } from "#page/format.js";
import { processes } from "#page/model/processes.js";
import { lengthOf, overlaps } from "#page/model/spans.js";
import { numberCell, timeCell } from "#page/panel/table.js";
import { state } from "#page/state.js";
import { goTo } from "#page/timeline/navigate.js";

/**
 * Those that failed come first.
 * @returns {Table}
 */
export function processTable() {
  const { range } = state;
  const chosen = processes
    .filter((it) => !range || overlaps(it, range))
    .sort((a, b) => Number(b.failed) - Number(a.failed));
  const rows = chosen.map((process) => {
    const { label, pid, ppid, start, cpu, rss, failed, execs } = process;
    const status = `${failed ? "failed: " : ""}${process.status ?? "still running"}`;
    const times = [start, lengthOf(process), cpu].map(timeCell);
    const cells = [
      label,
      numberCell(pid),
      numberCell(ppid),
      ...times,
      numberCell(rss, bytes),
      status,
      execs.at(-1)?.command ?? "",
    ];
    return { cells, isFailed: failed, activate: () => goTo(process) };
  });
  const headings = ["Process", "PID", "Parent", "Start", "Wall Time", "CPU Time", "Peak RSS", "Status", "Command"];
  const missing = about.processes - processes.length;
  return {
    headings,
    nameColumn: 0,
    rows,
    note: missing ? `This page leaves out ${counted(missing, "shorter process")}.` : "",
  };
}
