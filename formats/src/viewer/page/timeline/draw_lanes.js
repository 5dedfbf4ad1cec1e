// Paints lanes of events and of stack frames.

import { caption, color, colorOfCallable, colorOfLabel, DIMMED, fill, outline } from "#page/canvas.js";
import { straggler } from "#page/model/causes.js";
import { qualifiedName } from "#page/model/events.js";
import { firstWhere } from "#page/model/spans.js";
import { fullName } from "#page/model/stacks.js";
import { matches } from "#page/search.js";
import { state } from "#page/state.js";
import { isBlamed } from "#page/timeline/emphasis.js";
import { HEIGHT } from "#page/timeline/rows.js";
import { size, xOf } from "#page/timeline/view.js";

/** @import { Pen } from "#page/canvas.js" */

const BOX_HEIGHT = HEIGHT.lane - 1;

/**
 * The left edge and width of a stretch of time, at least a pixel wide and cut to the screen.
 * @param {Span} span
 */
export function extentOf({ start, end }) {
  const left = Math.max(xOf(start), -4);
  return [left, Math.max(Math.min(xOf(end), size.width + 4) - left, 1)];
}

/** The start of a kernel's name is the part that says least. @param {Label} label */
export const captionOf = ({ shape, name }) =>
  shape === "gpu-operation" ? name.replace(/^(void )?(\w+::|\(anonymous namespace\)::)*/, "") : name;

/** @param {TimelineEvent | StackFrame} item */
const isLit = (item) =>
  !matches.isActive || (item.type === "event" ? matches.labels.has(item.label) : matches.callables.has(item.callable));

/**
 * The selected item, and with it the launch or the work that belongs to it.
 * @param {TimelineEvent | StackFrame} item
 */
function isOutlined(item) {
  const { selected } = state;
  if (item === selected) return true;
  return item.type === "event" && selected?.type === "event" && (item === selected.call || item.call === selected);
}

/** @param {TimelineEvent | StackFrame} item */
const isHot = (item) =>
  item.type === "frame"
    ? isBlamed(item.thread, item.callable)
    : item.process === straggler?.process && qualifiedName(item.label) === straggler.range;

/**
 * @param {Pen} pen
 * @param {TimelineEvent | StackFrame} item
 * @param {number} y
 */
function drawItem(pen, item, y) {
  const [x, width] = extentOf(item);
  if (item.type === "event" && item.label.shape === "instant") {
    pen.fillStyle = color(item === state.selected ? "focus" : "faint");
    pen.fill(new Path2D(`M${x} ${y + 3}l5 5.5l-5 5.5l-5 -5.5z`));
    return;
  }
  const hot = isHot(item);
  const style = hot ? color("hot") : item.type === "event" ? colorOfLabel(item.label) : colorOfCallable(item.callable);
  fill(pen, style, x, y, width > 3 ? width - 1 : width, BOX_HEIGHT);
  if (item.type === "event" && item.isUnfinished) fill(pen, color("warning"), x + width - 3, y, 3, BOX_HEIGHT);
  // Only a CUDA call that failed has a value.
  if (item.type === "event" && item.value && item.label.shape === "gpu-call")
    fill(pen, color("ink"), x + width - 2, y, 2, BOX_HEIGHT);
  if (width > 20) {
    const words = item.type === "event" ? captionOf(item.label) : fullName(item.callable);
    caption(
      pen,
      color(hot ? "on-hot" : "ink"),
      words,
      Math.max(x, 0) + 3,
      y + BOX_HEIGHT / 2,
      width - 6 + Math.min(x, 0),
    );
  }
  if (isOutlined(item)) outline(pen, x, y, width, BOX_HEIGHT);
}

/**
 * @param {Pen} pen
 * @param {(TimelineEvent | StackFrame)[][]} lanes
 * @param {number} top
 */
export function drawLanes(pen, lanes, top) {
  lanes.forEach((lane, depth) => {
    const y = top + 2 + depth * HEIGHT.lane;
    if (y < -HEIGHT.lane || y > size.height) return;
    // Of the many that begin and end in one pixel, one is enough.
    let [fullTo, wasLit] = [-Infinity, false];
    for (let at = firstWhere(lane, (item) => item.reach >= state.from); lane[at]?.start <= state.to; at++) {
      const item = lane[at];
      if (item.end < state.from || (xOf(item.end) < fullTo && (wasLit || !isLit(item)) && !isOutlined(item))) continue;
      [fullTo, wasLit] = [xOf(item.start) + 1, isLit(item)];
      pen.globalAlpha = wasLit ? 1 : DIMMED;
      drawItem(pen, item, y);
    }
  });
  pen.globalAlpha = 1;
}
