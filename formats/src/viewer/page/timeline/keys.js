// The keys. The timeline is one stop for Tab, and the arrows move within it.

import { byId, showTip } from "#page/dom.js";
import { placeOf } from "#page/model/events.js";
import { overlaps } from "#page/model/spans.js";
import { stackLanes } from "#page/model/stacks.js";
import { goToMatch, setQuery } from "#page/search.js";
import { state } from "#page/state.js";
import { goTo, inspect, rowOf, scrollTo, select, selectRange } from "#page/timeline/navigate.js";
import { hover, toggleRow } from "#page/timeline/pointer.js";
import { layout, setOpen } from "#page/timeline/rows.js";
import { fit, onScreen, pan, scroller, show, size, whole, zoom } from "#page/timeline/view.js";

const KEY_ZOOM = 1.5;

/**
 * What the arrows select in a row: its owner, or the first thing on screen.
 * @param {Row} row
 * @returns {Thing | undefined}
 */
function firstThingIn(row) {
  if (row.type === "process") return row.process;
  if (row.type === "thread") return row.thread;
  /** @type {Thing[]} */
  const lane = row.type === "track" ? row.track.lanes[0] : row.type === "stack" ? stackLanes(row.thread)[0] : [];
  return lane.find((thing) => overlaps(thing, onScreen()));
}

/** @param {number} step */
function moveBetweenRows(step) {
  const from = state.selected ? layout.rows.indexOf(rowOf(state.selected)) : -1;
  for (let at = from + step; layout.rows[at]; at += step) {
    const [row, thing] = [layout.rows[at], firstThingIn(layout.rows[at])];
    if (!thing) continue;
    scrollTo(row, row.height);
    return inspect(thing);
  }
}

/** To the next in the selected thing's lane, or among a thread's waits or a process's siblings. @param {number} step */
function moveAlongLane(step) {
  const { selected } = state;
  /** @type {Thing[]} */
  let lane = [];
  if (selected?.type === "event") lane = placeOf(selected).lane;
  else if (selected?.type === "frame") lane = stackLanes(selected.thread)[selected.depth];
  else if (selected?.type === "process") lane = selected.parent?.children ?? [];
  else if (selected?.type === "thread") lane = selected.waits.toSorted((a, b) => a.start - b.start);
  else if (selected?.type === "wait") lane = selected.thread.waits.toSorted((a, b) => a.start - b.start);
  const next = selected && lane[lane.indexOf(selected) + step];
  if (next) goTo(next);
}

/** A process that is opened from the keyboard lists all of its threads, since no key reaches the row that would. */
function toggleSelected() {
  if (state.selected?.type === "process") setOpen(`m${state.selected.id}`, true);
  if (state.selected) toggleRow(rowOf(state.selected));
}

function clear() {
  if (state.query) setQuery("");
  else if (state.range) selectRange(null);
  else select(null);
}

/** These work wherever the focus is, except in a field. @type {Record<string, () => void>} */
const EVERYWHERE = {
  w: () => zoom(1 / KEY_ZOOM, hover.x ?? size.width / 2),
  "+": () => EVERYWHERE.w(),
  "=": () => EVERYWHERE.w(),
  s: () => zoom(KEY_ZOOM, hover.x ?? size.width / 2),
  "-": () => EVERYWHERE.s(),
  a: () => pan(-size.width / 8),
  d: () => pan(size.width / 8),
  0: () => show(whole),
  f: () => fit(state.range ?? state.selected ?? whole),
  m: () => selectRange(state.selected),
  n: () => goToMatch(1),
  N: () => goToMatch(-1),
  ",": () => moveAlongLane(-1),
  ".": () => moveAlongLane(1),
  "/": () => byId("search").focus(),
  Escape: clear,
};

/** These mean something else in a table or on a button. @type {Record<string, () => void>} */
const ON_TIMELINE = {
  ArrowLeft: EVERYWHERE.a,
  ArrowRight: EVERYWHERE.d,
  ArrowUp: () => moveBetweenRows(-1),
  ArrowDown: () => moveBetweenRows(1),
  Enter: toggleSelected,
  " ": toggleSelected,
};

export function listenToKeys() {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    const isOnTimeline = target === scroller || target === document.body;
    const action = EVERYWHERE[key] ?? EVERYWHERE[key.toLowerCase()] ?? (isOnTimeline && ON_TIMELINE[key]);
    if (!action) return;
    event.preventDefault();
    showTip(null);
    action();
  });
}
