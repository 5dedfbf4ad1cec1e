// Which rows the timeline has, given what is open.
//
// These keys may be in `state.open`, where P is a process's key, T a thread's and N a process's id:
//
//   P    the process shows its own rows and its children      T    the thread shows its stacks and calls
//   cP   it shows only its children                           rT   it is listed, though idle or one of many
//   rP   it has a row, though it belongs to a group           gN   the group of N's shorter children is unfolded
//   mN   all of its threads are listed

import { causes, straggler } from "#page/model/causes.js";
import { gpuUsersUnder } from "#page/model/gpu.js";
import { ancestors, isRare, problemsOf, processes, roots } from "#page/model/processes.js";
import { firstWhere, intoLanes, lengthOf } from "#page/model/spans.js";
import { stackLanes } from "#page/model/stacks.js";
import { state } from "#page/state.js";

export const HEIGHT = { process: 24, strip: 7, busy: 8, group: 24, lane: 18, thread: 20, finding: 20, chart: 22 };
/** A process with more children shows this many, and the others in one row. */
export const MAX_CHILDREN = 12;
/** A process that took less than this part of its longest sibling's time shares that row too. */
const BRIEF = 0.05;
const MAX_THREADS = 8;
const GROUP_LANES = 6;

/** @type {{rows: Row[], height: number}} */
export const layout = { rows: [], height: 0 };

/** @param {string} key */
export const isOpen = (key) => state.open.has(key) !== (state.isAllOpen && /^[pg]/.test(key));

/**
 * @param {string} key
 * @param {boolean} wanted
 */
export function setOpen(key, wanted) {
  if (isOpen(key) === wanted) return;
  if (state.open.has(key)) state.open.delete(key);
  else state.open.add(key);
}

/** @param {Process} process */
export const showsChildren = ({ key }) => isOpen(key) || isOpen(`c${key}`);

/** @param {string} key */
export function toggle(key) {
  const wasOpen = isOpen(key) || state.open.has(`c${key}`);
  state.open.delete(`c${key}`);
  setOpen(key, !wasOpen);
}

/** Gives the process a row. @param {Process} process */
export function reveal(process) {
  for (const each of [process, ...ancestors(process)]) {
    if (groupOf(each.parent)?.members.includes(each)) setOpen(`r${each.key}`, true);
    if (each !== process) setOpen(`c${each.key}`, true);
  }
}

/** Gives the thread a row. @param {Thread} thread */
export function revealThread(thread) {
  reveal(thread.process);
  setOpen(thread.process.key, true);
  if (!listedThreads(thread.process).includes(thread)) setOpen(`r${thread.key}`, true);
}

/** How much each process deserves a row, which is as much as any under it does. */
const interest = new Map(processes.map((process) => [process, 0]));
const blamed = causes.filter((cause) => cause.isFault || cause.share >= BRIEF).flatMap((cause) => cause.threads);
const culprits = new Set([...blamed.map((thread) => thread.process), straggler?.process]);

/** @param {Process} process */
function ownInterest(process) {
  if (culprits.has(process)) return 4;
  const hasCrashed = process.failed && !process.status?.startsWith("exit");
  if (hasCrashed || problemsOf(process).some(isRare)) return 3;
  if (process.failed) return 2;
  return process.busy.length > 0 ? 1 : 0;
}

for (const process of processes.toReversed()) {
  const own = Math.max(interest.get(process) ?? 0, ownInterest(process));
  interest.set(process, own);
  if (process.parent) interest.set(process.parent, Math.max(interest.get(process.parent) ?? 0, own));
}

/** Those that have rows of their own. @param {Process[]} siblings */
function foremost(siblings) {
  const longest = siblings.toSorted((a, b) => lengthOf(b) - lengthOf(a));
  const isBrief = (/** @type {Process} */ it) => !it.events && lengthOf(it) < BRIEF * lengthOf(longest[0]);
  const worthy = longest.filter((it) => interest.get(it) || !isBrief(it));
  if (worthy.length <= MAX_CHILDREN + 2) return new Set(worthy);
  const notable = worthy
    .filter((it) => interest.get(it))
    .sort((a, b) => Number(interest.get(b)) - Number(interest.get(a)));
  // Dozens of probes that fail must not displace every long step.
  return new Set([...new Set([...notable.slice(0, MAX_CHILDREN - 4), ...worthy])].slice(0, MAX_CHILDREN));
}

/** @type {Map<Process | null, Group | null>} */
const groups = new Map();

/** The children that share a row, if there are enough of them. @param {Process | null} parent */
function groupOf(parent) {
  if (!groups.has(parent)) {
    const children = parent?.children ?? roots;
    const shown = foremost(children);
    const [key, members] = [`g${parent?.id ?? ""}`, children.filter((child) => !shown.has(child))];
    groups.set(parent, members.length > 2 ? { key, parent, members, lanes: intoLanes(members, GROUP_LANES) } : null);
  }
  return groups.get(parent);
}

/** The thread whose states a closed process shows. @param {Process} process */
export function mainThread({ threads, pid }) {
  const first = threads.get(pid);
  return first?.samples.starts.length ? first : null;
}

/** Whose work a process's strip shows: its own, or that of all that are hidden in it. @param {Process} process */
export const gpuUsersIn = (process) =>
  process.busy.length ? [process] : showsChildren(process) ? [] : gpuUsersUnder(process);

/** @param {Process} process */
const threadsOf = ({ threads, pid }) =>
  [...threads.values()].sort(
    (a, b) => Number(b.tid === pid) - Number(a.tid === pid) || (a.tid || Infinity) - (b.tid || Infinity),
  );

/** Those that have a row without being asked for. @param {Process} process */
function listedThreads(process) {
  const hasRanges = (/** @type {Thread} */ thread) => thread.tracks.some((track) => !track.isDetail);
  return threadsOf(process)
    .filter((thread) => !thread.isIdle || hasRanges(thread))
    .slice(0, MAX_THREADS);
}

/**
 * @param {RowContent} content
 * @param {number} height
 * @param {string | null} toggles
 * @returns {Row}
 */
const newRow = (content, height, toggles = null) => ({ ...content, height, toggles, top: 0 });

/** @type {(process: Process, track: Track) => Row} */
const trackRow = (process, track) => newRow({ type: "track", process, track }, track.lanes.length * HEIGHT.lane + 3);

/** @param {Thread} thread */
function threadRows(thread) {
  const { process, key, tracks, samples } = thread;
  const canOpen = samples.starts.length > 0 || tracks.some((track) => track.isDetail);
  const lanes = isOpen(key) ? stackLanes(thread).length : 0;
  return [
    newRow({ type: "thread", process, thread }, HEIGHT.thread, canOpen ? key : null),
    ...tracks.filter((track) => !track.isDetail).map((track) => trackRow(process, track)),
    ...(lanes ? [newRow({ type: "stack", process, thread }, lanes * HEIGHT.lane + 3)] : []),
    ...tracks.filter((track) => track.isDetail && isOpen(key)).map((track) => trackRow(process, track)),
  ];
}

/** The rows that an open process has above its children. @param {Process} process */
export function ownRows(process) {
  const [all, listed, moreKey] = [threadsOf(process), new Set(listedThreads(process)), `m${process.id}`];
  const more = all.filter((thread) => !listed.has(thread) && !isOpen(`r${thread.key}`));
  const [hidden, areIdle] = [new Set(more), more.every((thread) => thread.isIdle)];
  const counters = process.series.filter(({ kind }) => kind === "counter");
  const usage = process.series.filter(({ kind }) => kind !== "counter");
  const charts = [...counters.map((series) => [series]), usage.sort((a, b) => a.kind.localeCompare(b.kind))];
  return [
    ...all.filter((thread) => !hidden.has(thread)).flatMap(threadRows),
    ...(more.length
      ? [newRow({ type: "more-threads", process, count: more.length, areIdle }, HEIGHT.lane, moreKey)]
      : []),
    ...(isOpen(moreKey) ? more.flatMap(threadRows) : []),
    ...process.tracks.map((track) => trackRow(process, track)),
    ...(process.leftOut.length ? [newRow({ type: "left-out", process }, HEIGHT.chart)] : []),
    ...charts
      .filter((series) => series.length)
      .map((series) => newRow({ type: "chart", process, series }, HEIGHT.chart)),
  ];
}

/** @param {Process} process */
function processRow(process) {
  const { key, children, threads, tracks, series, leftOut } = process;
  const strips =
    (!isOpen(key) && mainThread(process) ? HEIGHT.strip : 0) + (gpuUsersIn(process).length ? HEIGHT.busy : 0);
  const canOpen = children.length + threads.size + tracks.length + series.length + leftOut.length > 0;
  return newRow({ type: "process", process }, HEIGHT.process + strips, canOpen ? key : null);
}

/** @param {Process | null} parent */
function childRows(parent) {
  const [children, group] = [parent?.children ?? roots, groupOf(parent)];
  if (!group) return children.map(processRow);
  const [row, members] = [newRow({ type: "group", group }, HEIGHT.group, group.key), new Set(group.members)];
  if (isOpen(group.key)) return [row, ...children.map(processRow)];
  return [...children.filter((child) => !members.has(child) || isOpen(`r${child.key}`)).map(processRow), row];
}

export function layOut() {
  Object.assign(layout, { rows: [], height: 0 });
  /** @param {Row} row */
  function add(row) {
    row.top = layout.height;
    layout.rows.push(row);
    layout.height += row.height;
  }
  // A chain of forks can be deeper than the call stack.
  const pending = childRows(null).reverse();
  for (let row; (row = pending.pop());) {
    add(row);
    if (row.type !== "process") continue;
    const { process } = row;
    for (const finding of problemsOf(process).filter((it) => isRare(it) || isOpen(process.key))) {
      add(newRow({ type: "finding", process, finding }, HEIGHT.finding));
    }
    if (isOpen(process.key)) ownRows(process).forEach(add);
    if (showsChildren(process)) for (const child of childRows(process).reverse()) pending.push(child);
  }
  rowsByProcess.clear();
  for (const row of layout.rows) {
    if (row.type === "process") rowsByProcess.set(row.process, row);
    if (row.type === "group")
      for (const member of row.group.members) if (!rowsByProcess.has(member)) rowsByProcess.set(member, row);
  }
}

/** @type {Map<Process, Row>} */
const rowsByProcess = new Map();

/** The process's row, or else that of the group or the ancestor in which it is hidden. @param {Process} process */
export function rowFor(process) {
  for (const each of [process, ...ancestors(process)]) {
    const row = rowsByProcess.get(each);
    if (row) return row;
  }
  return layout.rows[0];
}

/** The thread's row, or else its process's. @param {Thread} thread */
export const rowForThread = (thread) =>
  layout.rows.find((row) => row.type === "thread" && row.thread === thread) ?? rowFor(thread.process);

/** @param {number} y */
export const rowIndexAt = (y) => firstWhere(layout.rows, (row) => row.top + row.height > y);
