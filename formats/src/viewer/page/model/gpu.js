// When each process kept a GPU busy.

import { about, data, objectsOf } from "#page/data.js";
import { duration, percent } from "#page/format.js";
import "#page/model/events.js"; // It makes the tracks that are read below.
import { ancestors, processes, processOf } from "#page/model/processes.js";
import { lengthOf, overlapOf } from "#page/model/spans.js";

// A summary has bins of busy time. A page that has all of the work joins that into stretches instead.
if (data.busy) {
  const { width, bins } = data.busy;
  for (const { process, start, total } of objectsOf(bins)) {
    processOf(process).busy.push({
      start,
      end: start + width,
      reach: start + width,
      share: Math.min(total / width, 1),
    });
  }
} else {
  for (const process of processes) {
    const work = process.tracks.filter((track) => track.device).flatMap((track) => track.lanes.flat());
    for (const { start, end } of work.sort((a, b) => a.start - b.start)) {
      const last = process.busy.at(-1);
      if (last && last.end >= start) last.reach = last.end = Math.max(last.end, end);
      else process.busy.push({ start, end, reach: end, share: 1 });
    }
  }
}

/** The time, and its share of that from the process's first work to its last. @param {Process} process */
export function busyOf({ busy }) {
  const shown = { start: about.from, end: about.to };
  const time = busy.reduce((sum, it) => sum + (data.busy ? it.share * lengthOf(it) : overlapOf(it, shown)), 0);
  const span = overlapOf({ start: busy[0].start, end: busy[busy.length - 1].end }, shown);
  return { time, share: Math.min(time / (span || 1), 1) };
}

/** @param {Process} process */
export function describeBusy(process) {
  const { time, share } = busyOf(process);
  return `${data.busy ? "about " : ""}${duration(time)}, ${percent(share)} of the time from its first work to its last`;
}

const shares = new Map(processes.filter((it) => it.busy.length).map((it) => [it, busyOf(it).share]));
/** The least busy first. */
export const gpuUsers = [...shares].sort(([, a], [, b]) => a - b).map(([process]) => process);

/** @type {Map<Process, Process[]>} */
const usersBelow = new Map();
for (const user of gpuUsers) {
  for (const holder of [user, ...ancestors(user)]) usersBelow.set(holder, [...(usersBelow.get(holder) ?? []), user]);
}

/** Those among a process and its descendants. @param {Process} process */
export const gpuUsersUnder = (process) => usersBelow.get(process) ?? [];
