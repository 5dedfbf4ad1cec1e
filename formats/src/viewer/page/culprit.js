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

for (const [id, start, end] of why.path) {
  const process = processById.get(id);
  if (process) (process.ownStretches ??= []).push([start, end]);
}

const causes = why.causes.map((it) => ({ ...it, process: processById.get(it.process) })).filter((it) => it.process);
/** What made the command fail or deadlock, and what took most of its time. */
const [fault, slowness] = [true, false].map((isFault) => causes.find((cause) => cause.isFault === isFault));

/** The siblings that ran as long as a process and ended with it. */
function peersOf(process) {
  const slack = (process.end - process.start) / 10;
  const isPeer = (other) => Math.abs(other.end - process.end) < slack && other.start - process.start < 2 * slack;
  return process.parent.children.filter((other) => other !== process && isPeer(other));
}

const slowest = slowness?.process ?? longestStep?.process;
const peers = slowest ? peersOf(slowest) : [];
/** GPU workers wait for each other in kernels, which the path does not follow. */
const areGpuPeers = peers.length > 0 && slowest.gpuUsers.length > 0;
/** A straggler's ranges say more than the path does, unless most of the time went somewhere else altogether. */
const isPathToBlame =
  (!straggler && !areGpuPeers) ||
  (slowness?.share > 0.5 && !peers.length && ![straggler.process, ...ancestors(straggler.process)].includes(slowest));
/** The process that the page points at when it opens, if any one stands out. */
const culprit = processes.length > 1 ? (fault?.process ?? (isPathToBlame ? slowest : straggler?.process)) : undefined;
