// The stretch of time on screen, and moving it about.

import { about } from "#page/data.js";
import { byId } from "#page/dom.js";
import { clamp } from "#page/format.js";
import { changed, state } from "#page/state.js";

export const scroller = byId("scroller");
export const plot = /** @type {HTMLCanvasElement} */ (byId("plot"));
/** The plot's size in CSS pixels. */
export const size = { width: 1, height: 1 };

/** The narrowest view, in nanoseconds. */
const MIN_SPAN = 100;

/** @type {(start: number, end: number) => Span} */
function withMargin(start, end) {
  const margin = Math.max((end - start) / 100, MIN_SPAN);
  return { start: start - margin, end: end + margin };
}

export const whole = withMargin(about.from, about.to);
/** The page opens on this, since the events may begin hours after the processes. */
export const captured = withMargin(about.captured.at(0)?.start ?? about.from, about.captured.at(-1)?.end ?? about.to);

/** @param {number} time */
export const xOf = (time) => ((time - state.from) / (state.to - state.from)) * size.width;

/** @param {number} x */
export const timeAt = (x) => state.from + (x / size.width) * (state.to - state.from);

/** @returns {Span} */
export const onScreen = () => ({ start: state.from, end: state.to });

export function measure() {
  size.width = Math.max(scroller.clientWidth - byId("names").offsetWidth, 1);
  size.height = scroller.clientHeight;
}

/** @param {Span} span */
export function show({ start, end }) {
  const length = clamp(end - start, MIN_SPAN, whole.end - whole.start);
  state.from = clamp((start + end - length) / 2, whole.start, whole.end - length);
  state.to = state.from + length;
  changed("view");
}

/**
 * The time under `x` stays there.
 * @param {number} factor
 * @param {number} x
 */
export function zoom(factor, x) {
  const length = Math.max((state.to - state.from) * factor, MIN_SPAN);
  const start = timeAt(x) - (x / size.width) * length;
  show({ start, end: start + length });
}

/** @param {number} pixels */
export function pan(pixels) {
  show({ start: timeAt(pixels), end: timeAt(size.width + pixels) });
}

/**
 * @param {Span} span
 * @param {number} margin In lengths of the span.
 */
export function fit({ start, end }, margin = 0.05) {
  const extra = end > start ? (end - start) * margin : (state.to - state.from) / 8;
  show({ start: start - extra, end: end + extra });
}
