// Paints a thread as a strip of its states, with the function that it was in.

import { caption, color, DIMMED, fill, outline } from "#page/canvas.js";
import { within } from "#page/model/spans.js";
import { mainCallables } from "#page/model/stacks.js";
import { indexesIn, STATE, waitAt } from "#page/model/threads.js";
import { matches } from "#page/search.js";
import { state } from "#page/state.js";
import { extentOf } from "#page/timeline/draw_lanes.js";
import { isBlamed, selectedCause } from "#page/timeline/emphasis.js";
import { HEIGHT } from "#page/timeline/rows.js";
import { onScreen, size, xOf } from "#page/timeline/view.js";

/** @import { Pen } from "#page/canvas.js" */

/** The colours of a pixel's parts, from the bottom up. */
const LAYERS = ["blamed", "on-cpu", "queued", "gil", "io", "asleep"];
const LAYER_OF_STATE = { [STATE.onCpu]: 1, [STATE.queued]: 2, [STATE.gilWait]: 3, [STATE.uninterruptible]: 4 };
const ASLEEP = 5;
/** A stretch in one function has a caption if it is this wide. It survives an interruption of this many pixels. */
const CAPTION_PIXELS = 40;
const INTERRUPTION_PIXELS = 3;

/**
 * Each pixel is divided among the states as its time was.
 * @type {(pen: Pen, thread: Thread, y: number, height: number) => void}
 */
export function drawStates(pen, thread, y, height) {
  const { starts, durations, states, stacks } = thread.samples;
  const [first, last] = indexesIn(thread.samples, onScreen());
  if (first >= last) return;
  const [width, isCulprit] = [Math.ceil(size.width), selectedCause()?.threads.includes(thread)];
  const shares = new Float32Array(width * LAYERS.length);
  for (let at = first; at < last; at++) {
    const isHot = isCulprit && isBlamed(thread, mainCallables[stacks[at]]);
    const layer = isHot ? 0 : (LAYER_OF_STATE[states[at]] ?? ASLEEP);
    const [left, right] = [Math.max(xOf(starts[at]), 0), Math.min(xOf(starts[at] + durations[at]), width)];
    for (let x = Math.floor(left); x < right; x++)
      shares[layer * width + x] += Math.min(x + 1, right) - Math.max(x, left);
  }
  const [below, filled] = [new Float32Array(width), new Uint8Array(width)];
  LAYERS.forEach((name, layer) => {
    pen.fillStyle = color(name);
    // Neighbours of equal height are one rectangle.
    let [from, bottom, top] = [0, 0, 0];
    for (let x = 0; x <= width; x++) {
      const lower = x < width ? filled[x] : 0;
      if (x < width) filled[x] = Math.round(Math.min((below[x] += shares[layer * width + x]), 1) * height);
      const upper = x < width ? filled[x] : 0;
      if (lower === bottom && upper === top) continue;
      if (top > bottom) pen.fillRect(from, y + height - top, x - from, top - bottom);
      [from, bottom, top] = [x, lower, upper];
    }
  });
}

/** The wide stretches on screen in which the thread stayed in one function. @param {Thread} thread */
function functionStretches({ samples }) {
  const [first, last] = indexesIn(samples, onScreen());
  /** @type {{callable: Callable | null, left: number, right: number}[]} */
  const stretches = [];
  for (let at = first; at < last; at++) {
    const callable = mainCallables[samples.stacks[at]];
    const [left, right] = [xOf(samples.starts[at]), xOf(samples.starts[at] + samples.durations[at])];
    let latest = stretches.at(-1);
    if (latest && latest.callable !== callable && latest.right - latest.left < INTERRUPTION_PIXELS) stretches.pop();
    latest = stretches.at(-1);
    if (latest?.callable === callable && left - latest.right < INTERRUPTION_PIXELS)
      latest.right = Math.max(latest.right, right);
    else stretches.push({ callable, left, right });
  }
  return stretches.filter(({ left, right }) => Math.min(right, size.width) - Math.max(left, 0) >= CAPTION_PIXELS);
}

/** @type {(pen: Pen, thread: Thread, top: number) => void} */
export function drawThread(pen, thread, top) {
  const [y, height, cause] = [top + 2, HEIGHT.thread - 3, selectedCause()];
  pen.globalAlpha = matches.isActive && !matches.threads.has(thread) ? 2 * DIMMED : 1;
  // Without samples, only its calls show when it was blocked.
  for (const { lanes } of thread.samples.starts.length ? [] : thread.tracks.filter((track) => track.isDetail)) {
    let paintedTo = -Infinity;
    for (const call of within(lanes[0], onScreen()).filter(({ end }) => xOf(end) > paintedTo)) {
      const [x, width] = extentOf(call);
      if (x + width > paintedTo + 0.5) fill(pen, color("asleep"), x, y, width, height);
      paintedTo = Math.max(paintedTo, x + width);
    }
  }
  drawStates(pen, thread, y, height);
  const stuck = cause?.kind === "deadlock" && cause.threads.includes(thread) && waitAt(thread, thread.end - 1e6);
  if (stuck) fill(pen, color("blamed"), extentOf(stuck)[0], y, extentOf(stuck)[1], height);
  for (const { callable, left, right } of functionStretches(thread)) {
    const x = Math.max(left, 0) + 3;
    const words =
      stuck && right >= xOf(stuck.end) - INTERRUPTION_PIXELS
        ? `${callable?.name} waits on ${stuck.object}`
        : callable?.name;
    if (callable && words) caption(pen, color("ink"), words, x, y + height / 2, Math.min(right, size.width) - x - 3);
  }
  pen.globalAlpha = 1;
  const { selected } = state;
  if (selected === thread || (selected?.type === "wait" && selected.thread === thread)) {
    const [x, width] = extentOf(selected);
    outline(pen, x, y, width, height);
  }
}
