// What the timeline paints red. That is one cause at a time.

import { causes, straggler } from "#page/model/causes.js";
import { processes } from "#page/model/processes.js";
import { state } from "#page/state.js";

export const PATH_TAB = "Critical path";

/** The cause that is selected. */
export const selectedCause = () => (state.selected?.type === "cause" ? state.selected : null);

/** A deadlock or a crash has no path to speak of, and a single process is all of its own. */
export function showsPath() {
  const cause = selectedCause();
  return processes.length > 1 && (cause ? !cause.isFault : state.tab === PATH_TAB);
}

/**
 * Whether this is the function that the selected cause blames.
 * @param {Thread} thread
 * @param {Callable | null} callable
 */
export function isBlamed(thread, callable) {
  const cause = selectedCause();
  if (!cause?.threads.includes(thread)) return false;
  return cause.isImport ? callable?.kind === "import" : callable?.name === cause.function;
}

/** A few characters on why a process stands out, if it does. @param {Process} process */
export function badgeOf(process) {
  const own = causes.filter((cause) => cause.threads.some((thread) => thread.process === process));
  const fault = own.find((cause) => cause.isFault);
  if (fault) return fault.kind;
  if (process === straggler?.process) return `${straggler.slowdown}×`;
  const share = own.reduce((sum, cause) => sum + cause.share, 0);
  return share >= 0.2 && processes.length > 1 ? `${Math.round(100 * share)}%` : null;
}
