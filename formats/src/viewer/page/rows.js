// Which rows the timeline has, given what is expanded.

const HEIGHT = { process: 24, busy: 8, group: 24, lane: 18, finding: 20, chart: 22 };
/** A process with more children shows this many, and the others in one row. */
const MAX_CHILDREN = 12;
const GROUP_LANES = 6;

const layout = { rows: [], height: 0 };

/** The rows that an expanded process has above its children. */
function ownRows(process) {
  const usage = process.series
    .filter((series) => series.kind !== "counter")
    .sort((a, b) => a.kind.localeCompare(b.kind));
  const counters = process.series.filter((series) => series.kind === "counter");
  const trackRow = (track) => ({ type: "track", track, height: track.lanes.length * HEIGHT.lane + 3 });
  const { sampled } = process;
  return [
    process.tracks.filter((track) => !track.isSampled).map(trackRow),
    process.rest.length ? [{ type: "rest", height: HEIGHT.chart }] : [],
    counters.map((series) => ({ type: "chart", series: [series], height: HEIGHT.chart })),
    usage.length ? [{ type: "chart", series: usage, height: HEIGHT.chart }] : [],
    sampled ? [{ type: "sampled", sampled, height: HEIGHT.lane }] : [],
    sampled?.isOpen ? sampled.tracks.map(trackRow) : [],
  ].flat();
}

const canExpand = (process) =>
  process.children.length + process.tracks.length + process.series.length + process.rest.length > 0;

/** The children that have rows of their own, and a row for any others. */
function childRows(parent) {
  const asRow = (process) => {
    const height = HEIGHT.process + (gpuUsersIn(process).length ? HEIGHT.busy : 0);
    return { type: "process", process, height };
  };
  if (parent.children.length <= MAX_CHILDREN + 2) return parent.children.map(asRow);
  if (!parent.group) {
    const interest = (child) => (child.standsOut ? 2 : Math.sign(child.gpuUsers.length));
    const weight = (child) => interest(child) * 2 ** 62 + child.end - child.start;
    const others = parent.children.toSorted((a, b) => weight(b) - weight(a)).slice(MAX_CHILDREN);
    for (const child of others) child.isGrouped = true;
    parent.group = { type: "group", parent, count: others.length, lanes: intoLanes(others, GROUP_LANES) };
  }
  const row = { type: "group", group: parent.group, height: HEIGHT.group };
  const shown = parent.children.filter((child) => !child.isGrouped || child.isRevealed);
  return parent.group.isOpen ? [row, ...parent.children.map(asRow)] : [...shown.map(asRow), row];
}

function layOut() {
  Object.assign(layout, { rows: [], height: 0 });
  const add = (row) => {
    layout.rows.push(Object.assign(row, { top: layout.height }));
    layout.height += row.height;
  };
  // A chain of forks can be deeper than the call stack.
  for (const pending = childRows(forest).reverse(); pending.length;) {
    const row = pending.pop();
    const { process } = row;
    add(row);
    if (!process) continue;
    for (const finding of process.findings) {
      if (finding.matters) add({ type: "finding", process, finding, height: HEIGHT.finding });
    }
    if (!process.isOpen) continue;
    for (const own of ownRows(process)) add({ ...own, process });
    for (const child of childRows(process).reverse()) pending.push(child);
  }
}

/** Gives the process a row. */
function reveal(process) {
  process.isRevealed = true;
  for (const above of ancestors(process)) above.isOpen = above.isRevealed = true;
}

function openAll(isOpen) {
  for (const process of processes) process.isOpen = isOpen;
  for (const { sampled } of processes) if (sampled && isOpen) sampled.isOpen = true;
  if (isOpen) layOut();
  for (const { group } of [forest, ...processes]) if (group) group.isOpen = isOpen;
}

/** Opens the way to the culprit, and then as many processes as fit in `height`. */
function openAtFirst(height) {
  for (const process of processes.toReversed()) {
    process.standsOut ||= process.isTroubled || process.straggles || (process.critical && !process.critical.isMinor);
    process.parent.standsOut ||= process.standsOut;
  }
  const annotated = processes.filter((process) => process.events > 0);
  const first = culprit ?? byBusyShare[0] ?? slowest;
  const foremost = [first, !gpuUsers.length && annotated[0], forest.children[0]].filter(Boolean);
  for (const process of [...foremost, processes.find((it) => it.isTroubled)]) if (process) reveal(process);
  for (const process of foremost) process.isOpen = true;
  // This settles which children are grouped.
  layOut();
  for (const process of gpuUsers.filter((it) => !it.isGrouped).slice(0, MAX_CHILDREN)) reveal(process);
  layOut();
  const further = [...gpuUsers, ...annotated, ...peers];
  for (const process of [...new Set(further)].filter((it) => !it.isGrouped).slice(0, MAX_CHILDREN)) {
    if (layout.height >= height) break;
    reveal(process);
    const wasOpen = process.isOpen;
    process.isOpen = true;
    layOut();
    // GPU workers can be compared while they are collapsed, so none may push the others off the screen.
    if (gpuUsers.length && layout.height > height) process.isOpen = wasOpen;
  }
}
