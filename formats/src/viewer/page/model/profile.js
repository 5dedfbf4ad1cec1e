// Adds up the samples in a stretch of time, by stack and into a tree of calls.

import { about, data } from "#page/data.js";
import { processes } from "#page/model/processes.js";
import { lengthOf, overlapOf } from "#page/model/spans.js";
import { framesOf, fullName, isOwn } from "#page/model/stacks.js";
import { indexesIn, labelOfThread, STATE, threads } from "#page/model/threads.js";

export const hasSamples = data.samples.length > 0;
export const ALL_TIME = { start: 0, end: Infinity };

/**
 * Calls `visit` with each sample of a thread that overlaps the span, and its time within that.
 * @param {Thread} thread
 * @param {Span} span
 * @param {(stack: number, state: number, ns: number) => void} visit
 */
export function forEachSample({ samples }, span, visit) {
  const { starts, durations, states, stacks } = samples;
  const [first, last] = indexesIn(samples, span);
  for (let at = first; at < last; at++) {
    const ns = Math.min(starts[at] + durations[at], span.end) - Math.max(starts[at], span.start);
    if (ns > 0) visit(stacks[at], states[at], ns);
  }
}

/**
 * @param {CallNode | null} parent
 * @param {string} name
 * @param {Callable | null} callable
 * @returns {CallNode}
 */
const newNode = (parent, name, callable) => ({ name, callable, parent, children: new Map(), total: 0, self: 0 });

/**
 * @param {CallNode} parent
 * @param {Callable | string} what
 * @param {number} ns
 */
function addUnder(parent, what, ns) {
  let node = parent.children.get(what);
  if (!node) {
    node = typeof what === "string" ? newNode(parent, what, null) : newNode(parent, fullName(what), what);
    parent.children.set(what, node);
  }
  node.total += ns;
  return node;
}

/** The user's functions, and the library's that the innermost of them called. @param {Callable[]} calls */
function ownCalls(calls) {
  const innermost = calls.findLastIndex(isOwn);
  return innermost < 0 ? ["[libraries]"] : calls.filter((it, at) => isOwn(it) || at === innermost + 1);
}

/** The heaviest first. @param {CallNode} node */
export const childrenOf = (node) => [...node.children.values()].sort((a, b) => b.total - a.total);

/**
 * The root's children are programs, processes or threads. Under each come the outermost functions, or the innermost if
 * the tree is inverted.
 * @param {Span} span
 * @param {{measure: string, grouping: string, isInverted: boolean, isOwnCode: boolean}} options
 */
export function callTree(span, { measure, grouping, isInverted, isOwnCode }) {
  /** @type {(process: Process) => string} */
  const groupOf = ({ program, label, pid }) => (grouping === "program" ? program : `${label} (pid ${pid})`);
  /** @type {Map<string, Map<number, number>>} */
  const groups = new Map();
  /** @param {string} name */
  function timesOf(name) {
    const times = groups.get(name) ?? new Map();
    groups.set(name, times);
    return times;
  }
  // The waiting of idle helpers would dwarf the rest.
  for (const thread of threads.filter((it) => !it.isIdle || measure === "cpu" || grouping === "thread")) {
    const times = timesOf(grouping === "thread" ? labelOfThread(thread) : groupOf(thread.process));
    forEachSample(thread, span, (stack, state, ns) => {
      if (measure === "wall" || state === STATE.onCpu) times.set(stack, (times.get(stack) ?? 0) + ns);
    });
  }
  // A process that was too brief for any sample still has its CPU time.
  for (const process of processes.filter(
    (it) => ![...it.threads.values()].some(({ samples }) => samples.starts.length),
  )) {
    const captured = about.captured.map(({ start, end }) => ({
      start: Math.max(start, span.start),
      end: Math.min(end, span.end),
    }));
    const share = captured.reduce((sum, it) => sum + overlapOf(it, process), 0) / (lengthOf(process) || 1);
    const times = timesOf(groupOf(process));
    times.set(0, (times.get(0) ?? 0) + share * (measure === "wall" ? lengthOf(process) : (process.cpu ?? 0)));
  }
  const root = newNode(null, "all", null);
  for (const [name, times] of groups) {
    for (const [stack, ns] of [...times].filter(([, ns]) => ns > 0)) {
      const all = framesOf(stack).map(({ callable }) => callable);
      const calls = stack ? (isOwnCode ? ownCalls(all) : all) : ["[not sampled]"];
      root.total += ns;
      let node = addUnder(root, name, ns);
      for (const [depth, callable] of (isInverted ? calls.reverse() : calls).entries()) {
        node = addUnder(node, callable, ns);
        if (depth === (isInverted ? 0 : calls.length - 1)) node.self += ns;
      }
    }
  }
  return root;
}
