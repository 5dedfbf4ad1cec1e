// What stands out in the recording.

/** A report's rows that lead to a process, with their cells by heading. */
function processRows(name) {
  const table = tables.find((table) => table.name === name);
  const rows = (table?.rows ?? []).map((row) => ({
    ...row,
    process: processById.get(row.process),
    cell: Object.fromEntries(table.headings.map((heading, column) => [heading, row.cells[column]])),
  }));
  return rows.filter((row) => row.process);
}

const stragglers = processRows("nvtx_stragglers");
for (const row of stragglers) {
  row.slowdown = Number(row.cell.Slowdown.replaceAll(",", ""));
  row.process.straggles ??= row;
}
/** The first row cost the most time. Of the same process's ranges, the one that is slowed most is the likely cause. */
const straggler = stragglers
  .filter((row) => row.process === stragglers[0].process)
  .reduce((worst, row) => (row.slowdown > worst.slowdown ? row : worst), stragglers[0]);
if (straggler) straggler.process.straggles = straggler;

/** Whether a table's `domain:name` is this label's. A long name may be cut at another place in each. */
function isRange(label, range) {
  const own = `${label.domain ?? ""}:${label.name}`;
  const isStartOf = (whole, cut) => cut.endsWith("…") && whole.startsWith(cut.slice(0, -1));
  return label.shape !== "instant" && (own === range || isStartOf(own, range) || isStartOf(range, own));
}

for (const label of straggler ? labels.filter((label) => isRange(label, straggler.range)) : []) label.straggles = true;

const criticalPath = processes.length > 1 ? processRows("critical_path") : [];
for (const row of criticalPath) {
  row.share = Number(row.cell["Time (%)"]);
  row.process.critical = row;
}
const longestStep = criticalPath.reduce((most, row) => (row.share > most.share ? row : most), criticalPath[0]);

/** The siblings that ran as long as a process and ended with it. Which of a pool's workers ends last is chance. */
function peersOf(process) {
  const slack = (process.end - process.start) / 10;
  const isPeer = (other) => Math.abs(other.end - process.end) < slack && other.start - process.start < 2 * slack;
  return process.parent.children.filter((other) => other !== process && isPeer(other));
}

/** Of workers with no ranges to compare, the one that used far more CPU than the rest, for much of its life. */
const busiest = (() => {
  const steps = criticalPath.filter((row) => !row.isMinor && row.share >= 10);
  for (const { process: step } of straggler ? [] : steps) {
    const [process, ...others] = [step, ...peersOf(step)].sort((a, b) => b.cpu - a.cpu);
    const usual = others[others.length >> 1]?.cpu ?? Infinity;
    if (process.cpu > 1.5 * usual && process.cpu - usual > (process.end - process.start) / 10)
      return { process, usual };
  }
})();

const stepPeers = longestStep ? peersOf(longestStep.process) : [];
const slowWorker = (straggler ?? busiest)?.process;
/** GPU workers wait for each other, so the one that ends last is no more to blame than the rest. */
const areGpuPeers = stepPeers.length > 0 && longestStep.process.gpuUsers.length > 0;
/** A slow worker explains more than the path does, unless most of the time went somewhere else altogether. */
const isPathToBlame =
  (!slowWorker && !areGpuPeers) ||
  (longestStep?.share > 50 &&
    !stepPeers.length &&
    ![slowWorker, ...ancestors(slowWorker)].includes(longestStep.process));
/** The process that the page points at when it opens, if any one stands out. */
const culprit = isPathToBlame ? (stepPeers.length ? undefined : longestStep?.process) : slowWorker;
