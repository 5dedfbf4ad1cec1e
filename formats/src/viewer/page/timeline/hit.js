// What is at a point of the timeline.

import { describeCounters, describeLeftOut, describeSample, detailsOf } from "#page/details.js";
import { firstWhere, lengthOf, within } from "#page/model/spans.js";
import { stackLanes } from "#page/model/stacks.js";
import { isRunning, sampleAt, waitAt } from "#page/model/threads.js";
import { HEIGHT, isOpen, layout, mainThread, rowIndexAt } from "#page/timeline/rows.js";
import { plot, scroller, timeAt, xOf } from "#page/timeline/view.js";

/** How far from a narrow thing the pointer may be, in pixels. */
const SLACK = 4;

/** From the plot's left edge, and from the top of the first row. @param {MouseEvent} pointer */
export function pointOf(pointer) {
  const { left, top } = plot.getBoundingClientRect();
  const y = pointer.clientY - top + scroller.scrollTop;
  return { x: pointer.clientX - left, y, row: /** @type {Row | undefined} */ (layout.rows[rowIndexAt(y)]) };
}

/**
 * @template {Placed} T
 * @param {T[][]} lanes
 * @param {number} x
 */
function nearest(lanes, x) {
  const distance = (/** @type {T} */ item) => Math.max(xOf(item.start) - x, x - xOf(item.end), 0);
  const near = lanes.flatMap((lane) => within(lane, { start: timeAt(x - SLACK), end: timeAt(x + SLACK) }));
  return near.sort((a, b) => distance(a) - distance(b) || lengthOf(a) - lengthOf(b)).at(0) ?? null;
}

/** The thread whose strip is at the point. @param {ReturnType<typeof pointOf>} point */
function threadAt({ y, row }) {
  if (row?.type === "thread") return row.thread;
  const isInStrip = row?.type === "process" && !isOpen(row.process.key) && y - row.top >= HEIGHT.process - 2;
  return isInStrip ? mainThread(row.process) : null;
}

/**
 * @param {ReturnType<typeof pointOf>} point
 * @returns {Thing | null}
 */
export function thingAt(point) {
  const { x, y, row } = point;
  const thread = threadAt(point);
  if (thread) {
    const isBusy = isRunning(thread.samples.states[sampleAt(thread.samples, timeAt(x))]);
    return (isBusy ? null : waitAt(thread, timeAt(x))) ?? thread;
  }
  if (!row) return null;
  const depth = Math.max(Math.floor((y - row.top - 2) / HEIGHT.lane), 0);
  if (row.type === "process" || row.type === "finding") return row.process;
  if (row.type === "group") return isOpen(row.group.key) ? null : nearest(row.group.lanes, x);
  if (row.type === "track") return nearest(row.track.lanes.slice(depth, depth + 1), x);
  return row.type === "stack" ? nearest(stackLanes(row.thread).slice(depth, depth + 1), x) : null;
}

/** What the tooltip says. @param {ReturnType<typeof pointOf>} point */
export function tipAt(point) {
  const [thing, { row }, time] = [thingAt(point), point, timeAt(point.x)];
  if (thing?.type === "thread" && sampleAt(thing.samples, time) >= 0) return describeSample(thing, time);
  if (thing) return detailsOf(thing);
  if (row?.type === "chart" && time <= row.process.end) return describeCounters(row.series, time);
  const bin = row?.type === "left-out" && row.process.leftOut[firstWhere(row.process.leftOut, ({ end }) => end > time)];
  return bin && bin.start <= time ? describeLeftOut(bin) : null;
}
