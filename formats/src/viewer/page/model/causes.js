// What `why` and the reports have found.

import { data, objectsOf } from "#page/data.js";
import { processById, processOf } from "#page/model/processes.js";
import { threadOf } from "#page/model/threads.js";

/** @type {Report[]} */
export const reports = data.tables.map(({ about, rows }) => ({
  ...about,
  rows: rows.sort((a, b) => a.order - b.order),
}));

/** @type {Cause[]} */
export const causes = data.why.causes
  .filter((cause) => processById.has(cause.threads[0].process))
  .map((cause, index) => {
    const members = cause.threads.filter(({ process }) => processById.has(process));
    const threads = [...new Set(members.map(({ process, tid }) => threadOf(processOf(process), tid)))];
    const [{ process }] = threads;
    const [{ start, end }, share] = [cause.during ?? process, cause.time / (data.why.wall || 1)];
    return { ...cause, type: "cause", key: `c${index}`, threads, process, start, end, share };
  });

/** The share of the wall time that the recording does not explain. */
export const unexplained = data.why.unexplained / (data.why.wall || 1);

/** The critical path, in order of time. */
export const path = objectsOf(data.why.path)
  .filter(({ process }) => processById.has(process))
  .map(({ process, start, end }) => ({ process: processOf(process), start, end }))
  .sort((a, b) => a.start - b.start);
for (const stretch of path) stretch.process.path.push(stretch);

/** @param {Cell} cell */
export const textOf = (cell) => (typeof cell === "string" ? cell : cell.text);

/** @param {Cell} cell */
export const valueOf = (cell) => (typeof cell === "string" ? null : cell.value);

function findStraggler() {
  const report = reports.find(({ name }) => name === "nvtx_stragglers");
  const process = processById.get(report?.rows[0].process ?? -1);
  if (!report || !process) return null;
  const candidates = report.rows
    .filter((row) => row.process === process.id)
    .map(({ cells }) => Object.fromEntries(report.headings.map((heading, column) => [heading, cells[column]])));
  // The first row cost the most time. Of the same process's ranges, the one that is slowed most is the likely cause.
  const [worst] = candidates.sort((a, b) => Number(valueOf(b.Slowdown)) - Number(valueOf(a.Slowdown)));
  const [range, own, others] = [worst.Range, worst.Avg, worst["Others' Avg"]].map(textOf);
  const words = `${range} takes ${own} on average, against ${others} in the others`;
  return { process, range, slowdown: textOf(worst.Slowdown), words };
}

/** The process whose ranges are much slower than its peers', if there is one. */
export const straggler = findStraggler();
