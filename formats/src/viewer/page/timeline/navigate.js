// Selecting things and stretches of time, and bringing them on screen.

import { about } from "#page/data.js";
import { clamp } from "#page/format.js";
import { placeOf } from "#page/model/events.js";
import { overlaps } from "#page/model/spans.js";
import { changed, state } from "#page/state.js";
import { HEIGHT, layout, reveal, revealThread, rowFor, rowForThread, setOpen } from "#page/timeline/rows.js";
import { fit, onScreen, scroller, xOf } from "#page/timeline/view.js";

export const SELECTION_TAB = "Selection";

/** @param {Thing | null} thing */
export function select(thing) {
  state.selected = thing;
  changed("selection");
}

/** Selects it, and has the panel tell of it unless that is closed. @param {Thing | null} thing */
export function inspect(thing) {
  select(thing);
  if (!thing || !state.tab || state.tab === SELECTION_TAB) return;
  state.tab = SELECTION_TAB;
  changed("tab");
}

/** @param {Span | null} range */
export function selectRange(range) {
  const inside = (/** @type {number} */ time) => Math.round(clamp(time, about.from, about.to));
  const cut = range && { start: inside(range.start), end: inside(range.end) };
  state.range = cut && cut.end > cut.start ? cut : null;
  changed("range");
}

/**
 * Selects the gap between two things, or the time between their starts if they overlap.
 * @param {Span} a
 * @param {Span} b
 */
export function measureBetween(a, b) {
  const [first, second] = a.start <= b.start ? [a, b] : [b, a];
  selectRange({ start: first.end < second.start ? first.end : first.start, end: second.start });
}

/** @param {Thread} thread */
function openThread(thread) {
  revealThread(thread);
  setOpen(thread.key, true);
}

/** Opens what it takes for the thing to have a row. @param {Thing} thing */
export function revealThing(thing) {
  if (thing.type === "process") reveal(thing);
  else if (thing.type === "thread") revealThread(thing);
  else if (thing.type === "frame") openThread(thing.thread);
  else if (thing.type === "wait")
    for (const thread of [thing.thread, thing.waker ?? thing.thread]) revealThread(thread);
  else if (thing.type === "cause") thing.threads.forEach(thing.function ? openThread : revealThread);
  else {
    const { thread, isDetail } = placeOf(thing).track;
    reveal(thing.process);
    setOpen(thing.process.key, true);
    if (thread) (isDetail ? openThread : revealThread)(thread);
  }
}

/** @param {Thing} thing */
export function rowOf(thing) {
  if (thing.type === "process") return rowFor(thing);
  if (thing.type === "thread") return rowForThread(thing);
  if (thing.type === "wait") return rowForThread(thing.thread);
  if (thing.type === "cause") return rowForThread(thing.threads[0]);
  const track = thing.type === "event" && placeOf(thing).track;
  /** @param {Row} row */
  const hasIt = (row) =>
    thing.type === "frame"
      ? row.type === "stack" && row.thread === thing.thread
      : row.type === "track" && row.track === track;
  return layout.rows.find(hasIt) ?? rowFor(thing.process);
}

/**
 * @param {{top: number}} place
 * @param {number} height How much to have in view from its top.
 */
export function scrollTo({ top }, height) {
  const { scrollTop, clientHeight } = scroller;
  if (top < scrollTop || top + height > scrollTop + clientHeight) {
    scroller.scrollTop = top - clamp(clientHeight - height, 0, clientHeight / 3);
  }
}

/** @param {Thing} thing */
function laneOf(thing) {
  if (thing.type !== "event") return thing.type === "frame" ? thing.depth : 0;
  const { track, lane } = placeOf(thing);
  return track.lanes.indexOf(lane);
}

/** Selects a thing, and brings it on screen at a size that can be seen. @param {Thing} thing */
export function goTo(thing) {
  revealThing(thing);
  changed("rows");
  const row = rowOf(thing);
  const below = layout.rows[layout.rows.indexOf(row) + 1];
  scrollTo(row, row.height + (thing.type === "cause" && below?.type === "stack" ? below.height : 0));
  // A row of deep stacks may be taller than the screen.
  scrollTo({ top: row.top + laneOf(thing) * HEIGHT.lane }, HEIGHT.lane);
  const isSpeck = thing.end > thing.start && xOf(thing.end) - xOf(thing.start) < 8;
  if (isSpeck || !overlaps(thing, onScreen())) fit(thing, 2);
  select(thing);
}
