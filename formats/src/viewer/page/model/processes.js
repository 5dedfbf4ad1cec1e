// The tree of processes, with their counters.

import { data, objectsOf } from "#page/data.js";

/** @type {Map<number, Process>} */
export const processById = new Map();
/** @type {Process[]} */
export const roots = [];

/** Parents come before their children. */
export const processes = data.processes.map((fields) => {
  const parent = processById.get(fields.parent ?? -1) ?? null;
  /** @type {Process} */
  const process = {
    ...fields,
    type: "process",
    key: `p${fields.id}`,
    reach: 0,
    parent,
    children: [],
    depth: parent ? parent.depth + 1 : 0,
    failed: Boolean(fields.failed),
    execs: fields.execs.map(({ time, command }) => ({ time, command: data.commands[command ?? -1] ?? null })),
    threads: new Map(),
    tracks: [],
    series: [],
    leftOut: [],
    devices: new Map(),
    busy: [],
    path: [],
  };
  (parent?.children ?? roots).push(process);
  processById.set(process.id, process);
  return process;
});

/** For the id of a process that the page is known to have. @param {number} id */
export const processOf = (id) => /** @type {Process} */ (processById.get(id));

/** @param {Process} process */
export function* ancestors(process) {
  for (let above = process.parent; above; above = above.parent) yield above;
}

/** The findings that need attention. @param {Process} process */
export const problemsOf = (process) => process.findings.filter((finding) => finding.advice !== null);

/** A kind of finding is rare if no more than this many processes have it. */
export const FEW_PROCESSES = 5;

/** Whether few processes have this kind of finding, so that each deserves a look. @param {Finding} finding */
export const isRare = ({ code }) => data.findings.some((kind) => kind.code === code && kind.count <= FEW_PROCESSES);

/** @type {Series[]} */
const allSeries = objectsOf(data.counters.series).map(({ process, kind, name }) => {
  return { process: processOf(process), kind, name, samples: [], low: 0, high: kind === "cpu" ? 100 : 0 };
});
for (const series of allSeries) series.process.series.push(series);
for (const sample of objectsOf(data.counters.samples)) {
  const series = allSeries[sample.series];
  series.samples.push(sample);
  [series.low, series.high] = [Math.min(series.low, sample.value), Math.max(series.high, sample.value)];
}
// PSS is a part of RSS, so the two have one scale.
for (const pss of allSeries.filter(({ kind }) => kind === "pss")) {
  pss.high = Math.max(pss.high, pss.process.series.find(({ kind }) => kind === "rss")?.high ?? 0);
}

for (const { process, start, total } of objectsOf(data.rest.bins)) {
  processOf(process).leftOut.push({ start, end: start + data.rest.width, count: total });
}
