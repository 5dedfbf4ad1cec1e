// Reports on a stretch of time, from what the page has. As in `stats`, events count whole and samples are cut.

import { about } from "#page/data.js";
import { bytes, grouped } from "#page/format.js";
import { path, valueOf } from "#page/model/causes.js";
import { labels, qualifiedName } from "#page/model/events.js";
import { processById, processes } from "#page/model/processes.js";
import { forEachSample } from "#page/model/profile.js";
import { lengthOf, overlapOf, overlaps } from "#page/model/spans.js";
import { framesOf, fullName, isPython } from "#page/model/stacks.js";
import { isRunning, STATE, threads, waits } from "#page/model/threads.js";
import { numberCell, shareCell, timeCell } from "#page/panel/table.js";
import { findByName } from "#page/search.js";
import { goTo } from "#page/timeline/navigate.js";

/** @template T @param {T[]} items @param {(item: T) => number} valueOf */
const sumOf = (items, valueOf) => items.reduce((sum, item) => sum + valueOf(item), 0);

/**
 * Groups of items, the heaviest first, each with the sum of its weights.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => unknown} keyOf
 * @param {(item: T) => number} weightOf
 */
function groupsOf(items, keyOf, weightOf) {
  const groups = [...Map.groupBy(items, keyOf).values()].map((members) => ({
    members,
    total: sumOf(members, weightOf),
  }));
  return { groups: groups.sort((a, b) => b.total - a.total), whole: sumOf(groups, ({ total }) => total) };
}

/** @type {(report: Report, range: Span) => Table} */
function eventTable({ timedKinds, headings, nameColumn }, range) {
  const nameOf = (/** @type {Label} */ label) => (headings[nameColumn] === "Range" ? qualifiedName(label) : label.name);
  const events = labels
    .filter(({ kind }) => timedKinds.includes(kind))
    .flatMap((it) => it.events)
    .filter((it) => overlaps(it, range));
  const { groups, whole } = groupsOf(events, ({ label }) => `${label.kind} ${nameOf(label)}`, lengthOf);
  const rows = groups.map(({ members, total }) => {
    const [lengths, [{ label }]] = [Float64Array.from(members, lengthOf).sort(), members];
    const median = (lengths[(lengths.length - 1) >> 1] + lengths[lengths.length >> 1]) / 2;
    const spread = [total / lengths.length, median, lengths[0], lengths[lengths.length - 1]].map(timeCell);
    const cells = [
      nameOf(label),
      shareCell(total, whole),
      timeCell(total),
      numberCell(lengths.length, grouped),
      ...spread,
      label.kind,
    ];
    return { cells, activate: () => findByName(nameOf(label)) };
  });
  return {
    headings: [headings[nameColumn], ...headings.slice(0, 3), "Avg", "Med", "Min", "Max", "Kind"],
    nameColumn: 0,
    rows,
  };
}

/**
 * The times of functions. A stack's own time goes to its innermost frame that has a name.
 * @param {Span} range
 * @param {(frame: {callable: Callable, line: number}) => string | false} nameOf
 */
function functionTimes(range, nameOf) {
  const newTimes = () => ({ cpu: 0, running: 0, wall: 0 });
  /** @type {Map<number, ReturnType<typeof newTimes>>} */
  const byStack = new Map();
  for (const thread of threads) {
    forEachSample(thread, range, (stack, state, ns) => {
      const times = byStack.get(stack) ?? newTimes();
      times.wall += ns;
      times.running += isRunning(state) ? ns : 0;
      times.cpu += state === STATE.onCpu ? ns : 0;
      byStack.set(stack, times);
    });
  }
  const shares = [...byStack].flatMap(([stack, times]) => {
    const named = framesOf(stack)
      .reverse()
      .map((frame) => ({ name: nameOf(frame), ...frame }))
      .filter(({ name }) => name);
    const distinct = named.filter(({ name }, at) => named.findIndex((it) => it.name === name) === at);
    return distinct.map(({ name, callable }, at) => ({
      name: `${name}`,
      callable,
      total: times,
      own: at ? newTimes() : times,
    }));
  });
  return groupsOf(
    shares,
    ({ name }) => name,
    ({ own }) => own.cpu,
  );
}

/** @type {(range: Span, isByLine: boolean) => Table} */
function pythonTable(range, isByLine) {
  const { groups } = functionTimes(range, ({ callable, line }) => {
    if (!isPython(callable)) return false;
    return isByLine ? line > 0 && fullName(callable).replace(/\d+\)$/, `${line})`) : fullName(callable);
  });
  const allRunning = sumOf(groups, ({ members }) => sumOf(members, ({ own }) => own.running));
  const isLibrary = (/** @type {typeof groups[0]} */ { members }) => Number(members[0].callable.kind !== "python");
  const rows = groups
    .sort((a, b) => isLibrary(a) - isLibrary(b))
    .map(({ members, total: cpu }) => {
      const [running, wall] = [sumOf(members, ({ own }) => own.running), sumOf(members, ({ own }) => own.wall)];
      const times = [
        cpu,
        running,
        wall - running,
        wall,
        ...(isByLine ? [] : [sumOf(members, ({ total }) => total.wall)]),
      ];
      const [{ name, callable }] = members;
      return {
        cells: [name, shareCell(running, allRunning), ...times.map(timeCell)],
        activate: () => findByName(fullName(callable)),
      };
    });
  const headings = [
    "Name",
    "Running (%)",
    "CPU Time",
    "Running",
    "Waiting",
    "Self Time",
    ...(isByLine ? [] : ["Total Time"]),
  ];
  return { headings, nameColumn: 0, rows };
}

/** @type {(range: Span) => Table} */
function cpuTable(range) {
  const { groups, whole } = functionTimes(range, ({ callable }) => `${callable.name} ${callable.place}`);
  const rows = groups.flatMap(({ members, total: own }) => {
    const [total, [{ callable }]] = [sumOf(members, (it) => it.total.cpu), members];
    const cells = [
      fullName(callable),
      shareCell(own, whole),
      timeCell(own),
      timeCell(total),
      isPython(callable) ? "" : callable.place,
    ];
    return total > 0 ? [{ cells, activate: () => findByName(fullName(callable)) }] : [];
  });
  return { headings: ["Name", "Self Time (%)", "Self Time", "Total Time", "Module"], nameColumn: 0, rows };
}

/** @type {(range: Span) => Table} */
function programTable(range) {
  const { groups } = groupsOf(
    processes.filter((it) => overlaps(it, range)),
    ({ program }) => program,
    lengthOf,
  );
  const rows = groups.map(({ members, total }) => {
    const longest = members.reduce((most, it) => (lengthOf(it) > lengthOf(most) ? it : most));
    const [cpu, rss] = [
      sumOf(members, (it) => it.cpu ?? 0),
      members.reduce((most, it) => Math.max(most, it.rss ?? 0), 0),
    ];
    const figures = [numberCell(members.length, grouped), timeCell(total), timeCell(cpu), numberCell(rss, bytes)];
    return {
      cells: [longest.program, ...figures, timeCell(lengthOf(longest)), longest.label],
      activate: () => goTo(longest),
    };
  });
  return {
    headings: ["Program", "Count", "Wall Time", "CPU Time", "Peak RSS", "Longest", "Command"],
    nameColumn: 0,
    rows,
  };
}

/** @type {(range: Span) => Table} */
function waitTable(range) {
  const keyOf = (/** @type {Wait} */ it) => [it.process.id, it.waker?.process.id, it.link, it.object].join();
  const inRange = waits.filter((it) => !it.thread.isIdle && overlapOf(it, range) > 0);
  const { groups, whole } = groupsOf(inRange, keyOf, (wait) => overlapOf(wait, range));
  const rows = groups.map(({ members, total }) => {
    const [longest] = members;
    const { process, link, object, waker } = longest;
    const figures = [shareCell(total, whole), timeCell(total), numberCell(members.length, grouped)];
    return {
      cells: [process.label, ...figures, link, object, waker?.process.label ?? ""],
      activate: () => goTo(longest),
    };
  });
  return { headings: ["Process", "Time (%)", "Total Time", "Waits", "Link", "Object", "Waker"], nameColumn: 0, rows };
}

/** @type {(range: Span) => Table} */
function pathTable(range) {
  const inRange = path.filter((stretch) => overlapOf(stretch, range) > 0);
  const { groups, whole } = groupsOf(
    inRange,
    ({ process }) => process,
    (stretch) => overlapOf(stretch, range),
  );
  const rows = groups.map(({ members: [{ process }], total }) => {
    const figures = [
      shareCell(total, whole),
      ...[total, process.start, lengthOf(process)].map(timeCell),
      numberCell(process.pid),
    ];
    return { cells: [process.label, ...figures], activate: () => goTo(process) };
  });
  return { headings: ["Command", "Time (%)", "Own Time", "Start", "Wall Time", "PID"], nameColumn: 0, rows };
}

/** @type {(report: Report, range: Span) => Table} */
function stretchTable({ headings, nameColumn, rows }, range) {
  const inRange = rows.flatMap(({ cells, process: id }) => {
    const [start, length] = ["Start", "Duration"].map((heading) => Number(valueOf(cells[headings.indexOf(heading)])));
    const process = processById.get(id ?? -1);
    return overlapOf({ start, end: start + length }, range)
      ? [{ cells, activate: process && (() => goTo(process)) }]
      : [];
  });
  return { headings, nameColumn, rows: inRange };
}

/** @type {Record<string, (range: Span, report: Report) => Table>} */
const TABLES = {
  python_sum: (range) => pythonTable(range, false),
  python_line_sum: (range) => pythonTable(range, true),
  cpu_sum: cpuTable,
  process_sum: programTable,
  wait_sum: waitTable,
  critical_path: pathTable,
  parallelism: (range, report) => stretchTable(report, range),
};

/**
 * Null for a report that needs more than the page has.
 * @param {Report} report
 * @param {Span} range
 */
export function tableForRange(report, range) {
  // An early version's Python frames are events, and not samples.
  const lacksSamples = report.name.startsWith("python") && threads.every(({ samples }) => !samples.starts.length);
  const table = report.timedKinds.length
    ? eventTable(report, range)
    : !lacksSamples && TABLES[report.name]?.(range, report);
  const note = about.omissions.length
    ? "These rows have only what is on this page. forkline stats --from --to has everything."
    : "";
  return table ? { ...table, note } : null;
}
