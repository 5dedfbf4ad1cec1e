// The functions and stacks of samples, and the frames that a thread's samples join into.

import { data, objectsOf } from "#page/data.js";
import { isRunning } from "#page/model/threads.js";

/** On the timeline, a deeper stack has its middle folded, so that the running function is always in view. */
const MAX_LANES = 32;
const OUTER_LANES = 10;
/** A run of a library's frames keeps its first and this many last ones, if it ends the stack. */
const INNER_LIBRARY_FRAMES = 2;
/** A running thread loses its CPU for moments. A gap of up to this length does not end its frames. */
const MAX_GAP = 10e6;

/** @type {Callable[]} */
export const callables = [];
/** @type {Map<string, Callable>} */
const callableByName = new Map();

/** @param {Omit<Callable, "id">} fields */
function intern({ name, place, kind }) {
  const key = `${name}\n${place}`;
  let callable = callableByName.get(key);
  if (!callable) {
    callable = { id: callables.length, name, place, kind };
    callableByName.set(key, callable);
    callables.push(callable);
  }
  return callable;
}

const frames = objectsOf(data.frames).map((frame) => ({ callable: intern(frame), line: frame.line }));
/** Stack 0 is empty. A stack's caller comes before it. */
const stacks = [{ caller: 0, frame: -1 }, ...objectsOf(data.stacks)];
export const stackCount = stacks.length;

/** @param {Callable} callable */
export const isPython = ({ kind }) => kind === "python" || kind === "python-library" || kind === "import";

/** Whether it is the user's, and not a library's. @param {Callable} callable */
export const isOwn = ({ kind }) => kind === "python" || kind === "native";

/** `function (file:line)`, or a native function's name. @param {Callable} callable */
export const fullName = (callable) =>
  isPython(callable) && callable.place ? `${callable.name} (${callable.place})` : callable.name;

/** Outermost first. A frame's line is 0 unless it is the innermost of Python. @param {number} stack */
export function framesOf(stack) {
  const found = [];
  for (let at = stack; at; at = stacks[at].caller) found.push(frames[stacks[at].frame]);
  return found.reverse();
}

/**
 * For each stack, whether it has such a function.
 * @param {(callable: Callable) => boolean} isWanted
 */
export function stacksWith(isWanted) {
  const [isFrameWanted, has] = [frames.map(({ callable }) => isWanted(callable)), new Uint8Array(stackCount)];
  for (let at = 1; at < stackCount; at++) has[at] = has[stacks[at].caller] || Number(isFrameWanted[stacks[at].frame]);
  return has;
}

/** @type {Partial<Record<Callable["kind"], number>>} */
const RELEVANCE = { python: 3, import: 3, native: 2, "python-library": 1 };
const COMPREHENSION = /<(genexpr|listcomp|setcomp|dictcomp)>$/;

/** For each stack, the function that says most of it: the user's innermost, or the import that it is in. */
export const mainCallables = /** @type {(Callable | null)[]} */ ([null]);
for (const { caller, frame } of stacks.slice(1)) {
  const [above, { callable }] = [mainCallables[caller], frames[frame]];
  const rank = (/** @type {Callable} */ it) => RELEVANCE[it.kind] ?? 0;
  const isInImport = above?.kind === "import" && callable.kind !== "python";
  const isLineOfCaller = above?.kind === callable.kind && COMPREHENSION.test(callable.name);
  mainCallables.push(above && (isInImport || isLineOfCaller || rank(above) > rank(callable)) ? above : callable);
}

/** @param {string} name */
const folded = (name) => intern({ name, place: "", kind: "folded" });

/** @type {Map<number, Callable[]>} */
const outlines = new Map();

/**
 * A stack as the timeline draws it. An import is one frame, and so is most of a long run of a library's frames.
 * @param {number} stack
 */
function outlineOf(stack) {
  let outline = outlines.get(stack);
  if (outline) return outline;
  outline = [];
  const all = framesOf(stack).map(({ callable }) => callable);
  for (let at = 0, end = 1; at < all.length; at = end++) {
    while (end < all.length && !isOwn(all[at]) && !isOwn(all[end])) end++;
    const importAt = all.slice(at, end).findIndex(({ kind }) => kind === "import");
    const run = all.slice(at, importAt < 0 ? end : at + importAt + 1);
    const inner = importAt >= 0 ? 1 : end < all.length ? 0 : INNER_LIBRARY_FRAMES;
    if (run.length > inner + 2) run.splice(1, run.length - 1 - inner, folded("⋯ library frames"));
    outline.push(...run);
  }
  if (outline.length > MAX_LANES) outline.splice(OUTER_LANES, outline.length - MAX_LANES + 1, folded("⋯ more frames"));
  outlines.set(stack, outline);
  return outline;
}

/** @type {Map<Thread, StackFrame[][]>} */
const lanesByThread = new Map();

/** A lane of frames for each depth. @param {Thread} thread */
export function stackLanes(thread) {
  const lanes = lanesByThread.get(thread) ?? joinFrames(thread);
  lanesByThread.set(thread, lanes);
  return lanes;
}

/** @param {Thread} thread */
function joinFrames(thread) {
  const { process, samples } = thread;
  /** @type {StackFrame[][]} */
  const lanes = [];
  /** @type {StackFrame[]} */
  const open = [];
  let reach = 0;
  samples.stacks.forEach((stack, at) => {
    const [outline, length] = [outlineOf(stack), samples.durations[at]];
    const [start, end] = [Math.max(samples.starts[at], reach), samples.reaches[at]];
    // A thread that is queued for a moment may have been seen with no stack.
    if (!outline.length || end <= start) return;
    if (start > reach + MAX_GAP) open.length = 0;
    outline.forEach((callable, depth) => {
      if (open[depth]?.callable !== callable) {
        const lane = (lanes[depth] ??= []);
        const key = `f${process.id}.${thread.tid}.${depth}.${lane.length}`;
        open.length = depth;
        open.push({ type: "frame", key, thread, process, callable, depth, start, end, reach: end, running: 0 });
        lane.push(open[depth]);
      }
      open[depth].end = open[depth].reach = end;
      if (isRunning(samples.states[at])) open[depth].running += Math.min(length, end - start);
    });
    open.length = outline.length;
    reach = end;
  });
  return lanes;
}
