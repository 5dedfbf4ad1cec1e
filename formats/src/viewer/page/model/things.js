// Finds what a key from the URL names.

import { causes } from "#page/model/causes.js";
import { events } from "#page/model/events.js";
import { processById } from "#page/model/processes.js";
import { stackLanes } from "#page/model/stacks.js";
import { waits } from "#page/model/threads.js";

/**
 * @param {string} key
 * @returns {Thing | null}
 */
export function thingWithKey(key) {
  const [id, tid, depth, index] = key.slice(1).split(".").map(Number);
  const thread = processById.get(id)?.threads.get(tid);
  const frame = key.startsWith("f") && thread ? stackLanes(thread)[depth]?.[index] : undefined;
  return [processById.get(id), thread, frame, events[id], waits[id], causes[id]].find((it) => it?.key === key) ?? null;
}
