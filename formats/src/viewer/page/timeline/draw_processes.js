// Paints processes, groups of them, and their charts.

import { caption, color, DIMMED, fill, outline } from "#page/canvas.js";
import { duration } from "#page/format.js";
import { firstWhere, lengthOf, overlaps, within } from "#page/model/spans.js";
import { matches } from "#page/search.js";
import { state } from "#page/state.js";
import { extentOf } from "#page/timeline/draw_lanes.js";
import { drawStates } from "#page/timeline/draw_threads.js";
import { selectedCause, showsPath } from "#page/timeline/emphasis.js";
import { gpuUsersIn, HEIGHT, isOpen, mainThread } from "#page/timeline/rows.js";
import { onScreen, size, xOf } from "#page/timeline/view.js";

/** @import { Pen } from "#page/canvas.js" */

export const BAR = { top: 4, height: HEIGHT.process - 7 };
/** A narrower bar has its duration beside it. */
const NARROW_PIXELS = 70;

/** @type {(pen: Pen, style: string, span: Span, y: number) => void} */
function paint(pen, style, span, y) {
  const [x, width] = extentOf(span);
  if (overlaps(span, onScreen())) fill(pen, style, x, y, width, BAR.height);
}

/**
 * How it ended goes after its end, or just inside that if there is no room.
 * @type {(pen: Pen, process: Process, y: number) => number} Returns how many pixels of the bar that takes.
 */
function drawEnding(pen, process, y) {
  const [x, width] = extentOf(process);
  const words = [width < NARROW_PIXELS && duration(lengthOf(process)), process.failed && process.status]
    .filter(Boolean)
    .join(", ");
  if (!words || process.end < state.from || process.end > state.to) return 0;
  const room = pen.measureText(words).width + 6;
  const isAfter = x + width + room < size.width;
  const left = isAfter ? x + width + 6 : width > room + 10 ? x + width - room - 2 : x - room;
  caption(pen, color(process.failed ? "failed" : "faint"), words, left, y + BAR.height / 2, room);
  return isAfter ? 0 : room + 6;
}

/**
 * A bar that is pale until the first exec, with a notch at each. Red is time on the critical path.
 * @type {(pen: Pen, process: Process, top: number) => void}
 */
export function drawProcess(pen, process, top) {
  const [y, [x, width], cause] = [top + BAR.top, extentOf(process), selectedCause()];
  const isAtFault = cause?.isFault && cause.threads.some((thread) => thread.process === process);
  pen.globalAlpha = !matches.isActive || matches.processes.has(process) ? 1 : 2 * DIMMED;
  paint(pen, color(isAtFault ? "blamed" : process.failed ? "warm" : "process"), process, y);
  if (process.execs.length && !process.failed)
    paint(pen, color("forked"), { ...process, end: process.execs[0].time }, y);
  for (const stretch of showsPath() ? process.path : []) paint(pen, color("blamed"), stretch, y);
  if (width > 6) for (const { time } of process.execs) fill(pen, color("band"), xOf(time), y, 1, BAR.height);
  if (process.failed && overlaps(process, onScreen()))
    fill(pen, color("failed"), xOf(process.end) - 1, y - 1, 3, BAR.height + 2);
  const room = width - 10 + Math.min(x, 0) - drawEnding(pen, process, y);
  if (width >= NARROW_PIXELS) {
    caption(
      pen,
      color("ink"),
      `${duration(lengthOf(process))}   ${process.label}`,
      Math.max(x, 0) + 5,
      y + BAR.height / 2,
      room,
    );
  }
  if (process === state.selected) outline(pen, x, y, width, BAR.height);
  const thread = isOpen(process.key) ? null : mainThread(process);
  if (thread) drawStates(pen, thread, top + HEIGHT.process - 2, HEIGHT.strip);
  pen.globalAlpha = 1;
  drawBusy(pen, gpuUsersIn(process), top + HEIGHT.process + (thread ? HEIGHT.strip : 0) + HEIGHT.busy - 2);
}

/**
 * A strip that is as high in each pixel as the share of that time in which the GPUs were busy.
 * @type {(pen: Pen, users: Process[], bottom: number) => void}
 */
function drawBusy(pen, users, bottom) {
  if (!users.length) return;
  const shares = new Float32Array(Math.ceil(size.width));
  for (const { start, end, share } of users.flatMap(({ busy }) => within(busy, onScreen()))) {
    const [left, right] = [Math.max(xOf(start), 0), Math.min(xOf(end), shares.length)];
    for (let x = Math.floor(left); x < right; x++) shares[x] += share * (Math.min(x + 1, right) - Math.max(x, left));
  }
  shares.forEach((share, x) => {
    const height = Math.max((share / users.length) * HEIGHT.busy, 1);
    if (share > 0) fill(pen, color("gpu"), x, bottom - height, 1, height);
  });
}

/** @type {(pen: Pen, group: Group, top: number) => void} */
export function drawGroup(pen, { key, lanes }, top) {
  const [height, hasPath] = [(HEIGHT.group - 6) / lanes.length, showsPath()];
  /** @type {(process: Process) => string} */
  const nameOf = (it) =>
    matches.processes.has(it) ? "focus" : it.failed ? "failed" : hasPath && it.path.length ? "blamed" : "process";
  // Those that stand out are painted last, so that no neighbour in their pixel hides them.
  for (const standsOut of isOpen(key) ? [] : [false, true]) {
    lanes.forEach((lane, at) => {
      for (const process of within(lane, onScreen()).filter((it) => (nameOf(it) !== "process") === standsOut)) {
        const [x, width] = extentOf(process);
        fill(pen, color(nameOf(process)), x, top + 4 + at * height, width > 3 ? width - 1 : width, height - 1);
      }
    });
  }
}

/**
 * A sample holds until the next. RSS and PSS are lines, so that they can share a row with CPU.
 * @type {(pen: Pen, series: Series, top: number) => void}
 */
export function drawSeries(pen, { process, kind, samples, low, high }, top) {
  const yOf = (/** @type {number} */ value) =>
    top + HEIGHT.chart - 2 - ((value - low) / (high - low || 1)) * (HEIGHT.chart - 5);
  const first = Math.max(firstWhere(samples, (sample) => sample.start > state.from) - 1, 0);
  for (let at = first; samples[at]?.start <= state.to; at++) {
    const { start, value } = samples[at];
    const [x, width] = extentOf({ start, end: samples[at + 1]?.start ?? process.end });
    const [y, before] = [yOf(value), yOf(samples[at - 1]?.value ?? value)];
    if (kind === "rss" || kind === "pss") {
      // The drop to nothing at the exit would only be clutter.
      if (value === 0) continue;
      fill(pen, color(kind), x, y, width, 1);
      fill(pen, color(kind), x, Math.min(y, before), 1, Math.abs(y - before));
    } else {
      fill(pen, color("cpu"), Math.floor(x), Math.min(y, yOf(0)), Math.ceil(width + 0.5), Math.abs(yOf(0) - y) + 1);
    }
  }
}

/** @type {(pen: Pen, process: Process, top: number) => void} */
export function drawLeftOut(pen, { leftOut }, top) {
  const most = leftOut.reduce((most, bin) => Math.max(most, bin.count), 1);
  for (const bin of leftOut.filter((it) => overlaps(it, onScreen()))) {
    const [[x, width], height] = [extentOf(bin), 1 + (bin.count / most) * (HEIGHT.chart - 5)];
    fill(pen, color("grey-range"), Math.floor(x), top + HEIGHT.chart - 2 - height, Math.ceil(width + 0.5), height);
  }
}
