// The mouse, the wheel and fingers on the timeline.

import { describeDevice, detailsOf } from "#page/details.js";
import { byId, showTip } from "#page/dom.js";
import { clamp } from "#page/format.js";
import { changed, state } from "#page/state.js";
import { pointOf, thingAt, tipAt } from "#page/timeline/hit.js";
import { inspect, measureBetween, selectRange } from "#page/timeline/navigate.js";
import { dragged, drawSoon } from "#page/timeline/render.js";
import { layout, toggle } from "#page/timeline/rows.js";
import { fit, pan, plot, scroller, show, timeAt, whole, zoom } from "#page/timeline/view.js";

/** A press that moves less than this many pixels is a click. */
const DRAG_THRESHOLD = 4;
/** For a wheel that counts in pixels, lines or pages. */
const WHEEL_PIXELS = [1, 30, 400];

/** Where the mouse is across the plot, if it is over it. @type {{x: number | null}} */
export const hover = { x: null };

/** Where each pointer that is down was last. @type {Map<number, PointerEvent>} */
const pressed = new Map();
/** @type {{time: number, pans: boolean, hasMoved: boolean} | null} */
let drag = null;

/** @param {PointerEvent} event */
function onPress(event) {
  if (event.button > 1) return;
  pressed.set(event.pointerId, event);
  // A finger pans the rows, as on any page, and selects on the axis.
  const pans = event.button === 1 || event.altKey || (event.pointerType === "touch" && event.target === plot);
  drag = { time: timeAt(pointOf(event).x), pans, hasMoved: pressed.size > 1 };
  /** @type {Element} */ (event.target).setPointerCapture(event.pointerId);
}

/**
 * @param {PointerEvent} before
 * @param {PointerEvent} now
 * @param {PointerEvent} other The finger that has not moved.
 */
function pinch(before, now, other) {
  const [was, is] = [before, now].map((it) =>
    Math.max(Math.hypot(it.clientX - other.clientX, it.clientY - other.clientY), 1),
  );
  pan((before.clientX - now.clientX) / 2);
  zoom(was / is, (pointOf(now).x + pointOf(other).x) / 2);
}

/** @param {PointerEvent} event */
function onMove(event) {
  const [before, point] = [pressed.get(event.pointerId), pointOf(event)];
  hover.x = point.x;
  if (!before || !drag) return showTip(event.target === plot ? tipAt(point) : null, event);
  const [across, down] = [before.clientX - event.clientX, before.clientY - event.clientY];
  if (!drag.hasMoved && Math.hypot(across, down) < DRAG_THRESHOLD) return;
  drag.hasMoved = true;
  pressed.set(event.pointerId, event);
  showTip(null);
  const other = [...pressed.values()].find(({ pointerId }) => pointerId !== event.pointerId);
  if (other) {
    pinch(before, event, other);
  } else if (drag.pans) {
    scroller.scrollTop += down;
    pan(across);
  } else {
    dragged.range = { start: Math.min(drag.time, timeAt(point.x)), end: Math.max(drag.time, timeAt(point.x)) };
    drawSoon();
  }
}

/** @param {PointerEvent} event */
function onClick(event) {
  const thing = event.target === plot ? thingAt(pointOf(event)) : null;
  if (event.shiftKey && thing && state.selected) return measureBetween(state.selected, thing);
  if (!thing) selectRange(null);
  if (event.target === plot) inspect(thing);
}

/** @param {PointerEvent} event */
function onRelease(event) {
  if (!pressed.delete(event.pointerId) || pressed.size) return;
  const [{ range }, isClick] = [dragged, event.type === "pointerup" && !drag?.hasMoved];
  [drag, dragged.range] = [null, null];
  if (range) selectRange(range);
  else if (isClick) onClick(event);
}

/** @param {WheelEvent} event */
function onWheel(event) {
  event.preventDefault();
  showTip(null);
  const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * WHEEL_PIXELS[event.deltaMode]);
  if (event.shiftKey || Math.abs(across) > Math.abs(down)) pan(across || down);
  // A pinch on a touchpad comes as small turns with Ctrl.
  else zoom(Math.exp(clamp(down * (event.ctrlKey ? 0.01 : 0.003), -0.5, 0.5)), pointOf(event).x);
}

/** Opens or closes a row, which stays where it is on screen. @param {Row} row */
export function toggleRow({ toggles, top }) {
  if (!toggles) return;
  toggle(toggles);
  changed("rows");
  scroller.scrollTop += (layout.rows.find((row) => row.toggles === toggles)?.top ?? top) - top;
}

/** @param {Row | undefined} row */
function tipOfName(row) {
  if (row?.type === "track" && row.track.device) return describeDevice(row.track.device, row.process);
  if (row?.type === "thread") return detailsOf(row.thread);
  return row?.type === "process" || row?.type === "finding" ? detailsOf(row.process) : null;
}

export function listenToPointer() {
  for (const canvas of [plot, byId("axis")]) {
    canvas.addEventListener("pointerdown", onPress);
    canvas.addEventListener("pointermove", onMove);
    canvas.addEventListener("pointerup", onRelease);
    canvas.addEventListener("pointercancel", onRelease);
    canvas.addEventListener("wheel", onWheel, { passive: false });
  }
  plot.addEventListener("dblclick", (event) => {
    const thing = thingAt(pointOf(event));
    if (thing) fit(thing);
    else show(whole);
  });
  byId("names").addEventListener("pointermove", (event) => showTip(tipOfName(pointOf(event).row), event));
  byId("names").addEventListener("click", (event) => {
    const { row } = pointOf(event);
    if (row) toggleRow(row);
  });
  scroller.addEventListener("pointerleave", () => {
    hover.x = null;
    showTip(null);
  });
}
