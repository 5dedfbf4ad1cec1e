// The rows that are open when the page loads: the way to the first cause, and the workers beside it.

import { causes, straggler, unexplained } from "#page/model/causes.js";
import { gpuUsers } from "#page/model/gpu.js";
import { isRare, problemsOf, processes, roots } from "#page/model/processes.js";
import { lengthOf } from "#page/model/spans.js";
import { state } from "#page/state.js";
import { revealThing } from "#page/timeline/navigate.js";
import { isOpen, layOut, layout, MAX_CHILDREN, reveal, setOpen } from "#page/timeline/rows.js";

/** The siblings that run the same program for about as long. @param {Process} process */
const peersOf = (process) =>
  (process.parent?.children ?? roots).filter(
    (it) => it.program === process.program && 2 * lengthOf(it) > lengthOf(process),
  );

/**
 * Opens all of these if they fit, and else none, so that like ones look alike.
 * @param {string[]} keys
 * @param {number} height
 */
function openIfRoom(keys, height) {
  const closed = keys.filter((key) => !isOpen(key));
  for (const key of closed) setOpen(key, true);
  layOut();
  if (layout.height > height) for (const key of closed) setOpen(key, false);
}

/** @param {number} height The timeline's, in pixels. */
export function openFirstScreen(height) {
  const [first] = causes;
  const cause = first && (first.isFault || first.share > unexplained) ? first : null;
  const culprit = cause?.process ?? straggler?.process ?? gpuUsers[0] ?? roots[0];
  if (!culprit) return;
  state.selected = cause;
  const troubled = processes.find((process) => problemsOf(process).some(isRare));
  const workers = [...peersOf(culprit), ...gpuUsers, ...processes.filter((process) => process.events > 0)];
  const shown = [...new Set([culprit, straggler?.process ?? culprit, ...workers])].slice(0, MAX_CHILDREN);
  for (const process of [...shown, troubled ?? culprit]) reveal(process);
  for (const process of [culprit, ...roots.slice(0, 1)]) if (process.children.length) setOpen(`c${process.key}`, true);
  if (cause?.kind === "deadlock") revealThing(cause);
  const isAnnotated = shown.some((process) => process.events > 0);
  for (const process of [straggler?.process, gpuUsers[0], (cause?.function || shown.length === 1) && culprit]) {
    if (process) setOpen(process.key, true);
  }
  const withThreads = shown.filter((it) => it.events > 0);
  openIfRoom(
    withThreads.map(({ key }) => key),
    height,
  );
  if (cause?.function) {
    const [thread] = cause.threads;
    setOpen(`r${thread.key}`, true);
    if (!isAnnotated) openIfRoom([thread.key], height);
  }
}
