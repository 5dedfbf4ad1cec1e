// Paints what crosses rows: forks, the critical path, who ended a wait, and the selected stretch of time.

import { caption, color, fill } from "#page/canvas.js";
import { about } from "#page/data.js";
import { clamp, duration, instant } from "#page/format.js";
import { path } from "#page/model/causes.js";
import { lengthOf } from "#page/model/spans.js";
import { waitOf } from "#page/details.js";
import { state } from "#page/state.js";
import { BAR } from "#page/timeline/draw_processes.js";
import { showsPath } from "#page/timeline/emphasis.js";
import { HEIGHT, rowFor, rowForThread } from "#page/timeline/rows.js";
import { size, xOf } from "#page/timeline/view.js";

/** @import { Pen } from "#page/canvas.js" */

export const AXIS_HEIGHT = 26;
/** The path's lines join only stretches of this width, or thousands of them would hide the rows. */
const LEAST_PATH_PIXELS = 4;

/** Round times, far enough apart for their labels. @type {(pen: Pen, axis: Pen) => void} */
export function drawTicks(pen, axis) {
  const least = Math.max(((state.to - state.from) / size.width) * 100, 1);
  const step =
    [1, 2, 5].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least) ??
    10 ** Math.ceil(Math.log10(least));
  for (let time = Math.max(Math.ceil(state.from / step), 0) * step; time <= state.to; time += step) {
    const [x, words] = [Math.round(xOf(time)), time ? instant(time, step, state.to) : "0"];
    fill(pen, color("line"), x, 0, 1, size.height);
    fill(axis, color("line"), x, 6, 1, AXIS_HEIGHT);
    if (x + 5 + axis.measureText(words).width < size.width) caption(axis, color("faint"), words, x + 5, 14, 100);
  }
}

/**
 * Each fork is a line down from the parent's bar, which may be above the screen.
 * @type {(pen: Pen, rows: Row[], scroll: number) => void}
 */
export function drawForks(pen, rows, scroll) {
  pen.globalAlpha = 0.3;
  for (const row of rows) {
    if (row.type !== "process" || !row.process.parent) continue;
    const from = Math.max(rowFor(row.process.parent).top - scroll + HEIGHT.process - 3, 0);
    fill(
      pen,
      color("faint"),
      Math.round(xOf(row.process.start)) - 1,
      from,
      1,
      row.top - scroll + HEIGHT.process - 3 - from,
    );
  }
  pen.globalAlpha = 1;
}

/** A line wherever the path goes from one row to another. @type {(pen: Pen, scroll: number) => void} */
export function drawPath(pen, scroll) {
  if (!showsPath()) return;
  const wide = path.filter(({ start, end }) => xOf(end) - xOf(start) >= LEAST_PATH_PIXELS);
  for (const [at, stretch] of wide.entries()) {
    const [x, earlier] = [Math.round(xOf(stretch.start)), wide[at - 1]];
    if (!earlier || x < 0 || x > size.width) continue;
    // Along the bars' lower edge, the line does not cross their labels.
    const [from, to] = [earlier, stretch].map(({ process }) => rowFor(process).top - scroll + BAR.top + BAR.height);
    const left = Math.min(Math.round(xOf(earlier.end)), x);
    if (from === to) continue;
    fill(pen, color("hot"), left, from - 1, x - left, 1.5);
    fill(pen, color("hot"), x - 1, Math.min(from, to), 1.5, Math.abs(to - from));
  }
}

/** An arrow from the thread that ended the selected wait. @type {(pen: Pen, scroll: number) => void} */
export function drawWake(pen, scroll) {
  const wait = state.selected && waitOf(state.selected);
  if (!wait?.waker) return;
  const [from, to] = [wait.waker, wait.thread].map((thread) => rowForThread(thread).top - scroll + HEIGHT.thread / 2);
  const [x, direction] = [xOf(wait.wakeTime ?? wait.end), Math.sign(to - from)];
  Object.assign(pen, { strokeStyle: color("focus"), fillStyle: color("focus"), lineWidth: 2 });
  pen.setLineDash(wait.link === "inferred" ? [4, 3] : []);
  pen.stroke(new Path2D(`M${x} ${from}V${to - 6 * direction}`));
  pen.setLineDash([]);
  pen.fill(new Path2D(`M${x} ${to}l-5 ${-9 * direction}h10zM${x - 4} ${from}a4 4 0 1 0 8 0a4 4 0 1 0 -8 0`));
}

/** Greys out the time before, between and after the stretches that were captured. @param {Pen} pen */
export function shadeUncaptured(pen) {
  const edges = [about.from, ...about.captured.flatMap(({ start, end }) => [start, end]), about.to];
  pen.globalAlpha = 0.2;
  for (let at = 0; at < edges.length; at += 2) {
    const [start, end] = [Math.max(edges[at], state.from), Math.min(edges[at + 1], state.to)];
    if (start < end) fill(pen, color("faint"), xOf(start), 0, xOf(end) - xOf(start), size.height);
  }
  pen.globalAlpha = 1;
}

/** Pales all else, and gives its length on the axis. @type {(pen: Pen, axis: Pen, range: Span) => void} */
export function drawRange(pen, axis, range) {
  const [left, right] = [range.start, range.end].map((time) => clamp(xOf(time), -2, size.width + 2));
  pen.globalAlpha = 0.6;
  fill(pen, color("paper"), 0, 0, left, size.height);
  fill(pen, color("paper"), right, 0, size.width - right, size.height);
  pen.globalAlpha = 1;
  for (const x of [left, right]) fill(pen, color("focus"), Math.round(x), 0, 1, size.height);
  const words = duration(lengthOf(range));
  const room = axis.measureText(words).width + 12;
  const x = clamp((left + right - room) / 2, 0, size.width - room);
  fill(axis, color("focus"), left, AXIS_HEIGHT - 4, Math.max(right - left, 1), 4);
  fill(axis, color("focus"), x, 4, room, AXIS_HEIGHT - 8);
  caption(axis, color("paper"), words, x + 6, 13, room);
}
