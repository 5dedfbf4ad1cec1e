// The recording: a tree of processes with their tracks, and what stands out in it.

const data = JSON.parse(byId("data").textContent);
const { about, processes } = data;
/** Anything deeper shares the last lane. */
const MAX_LANES = 24;

const processById = new Map();
/** The parent of the processes that have none on the page. */
const forest = { children: [], depth: -1 };

for (const process of processes) {
  const parent = processById.get(process.parent) ?? forest;
  Object.assign(process, { type: "process", parent, depth: parent.depth + 1, children: [], series: [], rest: [] });
  process.tracks = new Map();
  process.threadNames = new Map();
  process.execs = process.execs.map(([time, command]) => ({ time, command: command ?? process.label }));
  process.findings = process.findings.map(([headline, advice]) => ({ headline, advice, matters: advice !== null }));
  process.isTroubled = process.findings.some((finding) => finding.matters);
  parent.children.push(process);
  processById.set(process.id, process);
}

function* ancestors(process) {
  for (let above = process.parent; above !== forest; above = above.parent) yield above;
}

for (const [id, tid, name] of data.threads) processById.get(id).threadNames.set(tid, name);

/** Puts each item in a lane, in order of start. `reach` is the latest end so far in the lane. */
function intoLanes(items, maxLanes, laneOf) {
  const lanes = [];
  for (const item of items.sort((a, b) => a.start - b.start)) {
    const free = laneOf?.(item) ?? lanes.findIndex((lane) => lane.at(-1).reach <= item.start);
    const lane = (lanes[Math.min(free < 0 ? lanes.length : free, maxLanes - 1)] ??= []);
    item.reach = Math.max(item.end, lane.at(-1)?.reach ?? 0);
    lane.push(item);
  }
  return lanes.filter(Boolean);
}

/** The index of the first item for which `holds`, which then holds for all the rest. */
function firstWhere(items, holds) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** A thread has a track for each domain. Start/end ranges belong to no one thread. */
function trackOf(process, tid, { kind, domain = "" }) {
  const isShared = kind === "start/end";
  const key = `${isShared ? "" : tid} ${domain}`;
  if (!process.tracks.has(key)) {
    process.tracks.set(key, { tid: isShared ? Infinity : tid, isShared, domain, events: [] });
  }
  return process.tracks.get(key);
}

for (const { labels, events } of [data.ranges, data.marks]) {
  for (const label of labels) label.events = [];
  for (const [index, id, tid, start, length, depth, more] of events) {
    const [label, process] = [labels[index], processById.get(id)];
    const track = trackOf(process, tid, label);
    const event = { type: "event", label, process, track, tid, start, end: start + length, depth, more, reach: 0 };
    track.events.push(event);
    label.events.push(event);
  }
}
const labels = data.ranges.labels.concat(data.marks.labels);

for (const process of processes) {
  const order = (track) => (track.tid === process.pid ? 0 : track.tid);
  process.tracks = [...process.tracks.values()].sort((a, b) => order(a) - order(b) || a.domain.localeCompare(b.domain));
  for (const track of process.tracks) {
    const marks = track.events.filter((event) => event.label.kind === "mark");
    const ranges = track.events.filter((event) => event.label.kind !== "mark");
    const rangeLanes = intoLanes(ranges, MAX_LANES, track.isShared ? null : (range) => range.depth);
    track.lanes = rangeLanes.concat(intoLanes(marks, 1));
  }
}

const allSeries = data.counters.series.map(([id, kind, name]) => {
  const series = { process: processById.get(id), kind, name, samples: [], low: 0, high: kind === "cpu" ? 100 : 0 };
  series.process.series.push(series);
  return series;
});
for (const [index, start, value] of data.counters.samples) {
  const series = allSeries[index];
  series.samples.push({ start, value });
  [series.low, series.high] = [Math.min(series.low, value), Math.max(series.high, value)];
}

for (const [id, start, count] of data.rest.bins) {
  processById.get(id).rest.push({ start, end: start + data.rest.width, count });
}

const tables = data.tables.map(({ about, rows }) => ({ ...about, rows: rows.sort((a, b) => a.order - b.order) }));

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

/** Whether a table's `domain:name` is this label's. The table cuts the whole of a long name, and a label each part. */
function isRange(label, range) {
  const own = `${label.domain ?? ""}:${label.name}`;
  return label.kind !== "mark" && (range.endsWith("…") ? own.startsWith(range.slice(0, -1)) : own === range);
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
/** A slow worker explains more than the path does, unless most of the time went somewhere else altogether. */
const isPathToBlame =
  !slowWorker ||
  (longestStep?.share > 50 &&
    !stepPeers.length &&
    ![slowWorker, ...ancestors(slowWorker)].includes(longestStep.process));
/** The process that the page points at when it opens, if any one stands out. */
const culprit = isPathToBlame ? (stepPeers.length ? undefined : longestStep?.process) : slowWorker;
