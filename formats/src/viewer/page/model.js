// The recording: a tree of processes with their counters, and the tables.

const data = JSON.parse(byId("data").textContent);
const { about, processes, why } = data;

const processById = new Map();
/** The parent of the processes that have none on the page. */
const forest = { children: [], depth: -1 };

for (const process of processes) {
  const parent = processById.get(process.parent) ?? forest;
  Object.assign(process, { type: "process", parent, depth: parent.depth + 1, children: [], series: [], rest: [] });
  process.threadNames = new Map();
  process.devices = new Map();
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
for (const [id, number, label, uuid] of data.devices) processById.get(id).devices.set(number, { label, uuid });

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
// PSS is a part of RSS, so the two have one scale.
for (const pss of allSeries.filter(({ kind }) => kind === "pss")) {
  pss.high = Math.max(pss.high, pss.process.series.find(({ kind }) => kind === "rss")?.high ?? 0);
}

for (const [id, start, count] of data.rest.bins) {
  processById.get(id).rest.push({ start, end: start + data.rest.width, count });
}

const tables = data.tables.map(({ about, rows }) => ({ ...about, rows: rows.sort((a, b) => a.order - b.order) }));
