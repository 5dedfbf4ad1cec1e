// What there is to tell about each thing, in the tooltip and in the panel.

import { about, data } from "#page/data.js";
import { button, element } from "#page/dom.js";
import { bytes, counted, duration, grouped, instant, percent } from "#page/format.js";
import { straggler } from "#page/model/causes.js";
import { deviceOf } from "#page/model/events.js";
import { describeBusy } from "#page/model/gpu.js";
import { ALL_TIME, forEachSample } from "#page/model/profile.js";
import { firstWhere, lengthOf } from "#page/model/spans.js";
import { framesOf, fullName, isPython, mainCallables } from "#page/model/stacks.js";
import { labelOfThread, nameOfThread, sampleAt, STATE_NAMES, threadOf, waitAt } from "#page/model/threads.js";
import { state } from "#page/state.js";
import { goTo } from "#page/timeline/navigate.js";

/** @typedef {[term: string, value: string | Node | false | null | undefined]} Fact One with no value is left out. */

/** @type {Record<string, string>} */
const ORIGINS = {
  root: "by forkline",
  found: "before forkline found it",
  attached: "before forkline attached to it",
  unknown: "at an unknown time",
};
/** The results that mean the same to the CUDA runtime and to the driver. @type {Record<string, string>} */
const CUDA_ERRORS = {
  1: "invalid value",
  2: "out of memory",
  100: "no device",
  600: "not ready",
  700: "illegal address",
  701: "launch out of resources",
  710: "device-side assert",
  719: "launch failed",
};
const ENDINGS = {
  seen: "a thread that is not on this page",
  inferred: "a thread that is not on this page",
  clock: "the clock",
  outside: "a file, a device or something outside the tree",
  never: "nothing",
  unknown: "something that the recording does not show",
};
const INNER_NATIVE_FRAMES = 2;
const MAX_STACK_FRAMES = 12;
const MAX_LAUNCHED_CHARS = 120;

/**
 * @param {string} title
 * @param {Fact[]} facts
 */
export function describe(title, facts) {
  const entries = facts.flatMap(([term, value]) => (value ? [element("dt", "", term), element("dd", "", value)] : []));
  return element("div", "details", element("strong", "", title), element("dl", "", ...entries));
}

/** @type {(thing: Thing, words: string) => HTMLElement} */
const linkTo = (thing, words) => button("link", () => goTo(thing), words);

/** @type {(span: Span, note?: string) => Fact[]} */
function timesOf(span, note = "") {
  const at = (/** @type {number} */ time) => instant(time, lengthOf(span) / 100, span.end);
  return [
    ["Duration", duration(lengthOf(span)) + note],
    ["Start", at(span.start)],
    ["End", at(span.end)],
  ];
}

/** The wait that a thing is, or that a blocking call made. @param {Thing} thing */
export function waitOf(thing) {
  if (thing.type === "wait") return thing;
  const isCall = thing.type === "event" && thing.label.kind === "blocking call";
  return isCall ? waitAt(threadOf(thing.process, thing.tid), (thing.start + thing.end) / 2) : null;
}

/** @type {(wait: Wait | null) => Fact[]} */
function endingOf(wait) {
  if (!wait) return [];
  const { object, link, waker, wakeTime } = wait;
  // By the time of a sample, the waker may have gone on to other work.
  const before = waker && wakeTime !== null ? sampleAt(waker.samples, Math.min(wakeTime, waker.end) - 1e6) : -1;
  const callable = waker && before >= 0 && mainCallables[waker.samples.stacks[before]];
  return [
    ["Waited on", object],
    [
      "Ended by",
      waker ? linkTo(waker, labelOfThread(waker) + (link === "inferred" ? " [inferred]" : "")) : ENDINGS[link],
    ],
    ["Which was in", callable && fullName(callable)],
  ];
}

/** The innermost frames at a time, one on each line. @type {(thread: Thread, time: number) => string} */
function stackAt({ samples }, time) {
  const frames = framesOf(samples.stacks[sampleAt(samples, time)] ?? 0).reverse();
  // The interpreter's own frames would crowd out the Python that called them.
  const native = frames.findIndex(({ callable }) => isPython(callable));
  frames.splice(INNER_NATIVE_FRAMES, Math.max(native - INNER_NATIVE_FRAMES, 0));
  const lines = frames
    .slice(0, MAX_STACK_FRAMES)
    .map(({ callable, line }) => fullName(callable) + (line ? `, at line ${line}` : ""));
  return [
    ...lines,
    ...(frames.length > lines.length ? [`and ${counted(frames.length - lines.length, "caller")}`] : []),
  ].join("\n");
}

/** @type {(process: Process) => Fact[]} */
function processFacts(process) {
  const { start, end, status } = process;
  const at = (/** @type {number} */ time) => instant(time, Math.min(end - start, about.to) / 100);
  const onPath = process.path.reduce((sum, stretch) => sum + lengthOf(stretch), 0);
  return [
    ["PID", `${process.pid}`],
    ["Wall time", duration(end - start)],
    ["Started", `${at(start)}, ${ORIGINS[process.origin] ?? `by ${process.origin} from ${process.ppid}`}`],
    ["Ended", status ? `${at(end)}, ${status}` : "still running when the recording ended"],
    ["CPU time", process.cpu !== null && duration(process.cpu)],
    ["Peak RSS", process.rss !== null && bytes(process.rss)],
    ["GPU busy", process.busy.length > 0 && describeBusy(process)],
    ["Events", process.events > 0 && grouped(process.events)],
    [
      "Critical path",
      onPath > 0 && `${duration(onPath)}, ${percent(onPath / (data.why.wall || onPath))} of the wall time`,
    ],
    ["Straggler", process === straggler?.process && straggler.words],
    ...process.findings.map(
      ({ headline, advice }) =>
        /** @type {Fact} */ ([advice === null ? "Note" : "Finding", `${headline}. ${advice ?? ""}`]),
    ),
    ...process.execs.map(
      ({ time, command }) =>
        /** @type {Fact} */ ([`Exec at ${at(time)}`, element("code", "", command ?? "(no room on this page)")]),
    ),
  ];
}

/** @type {(thread: Thread) => Fact[]} */
function threadFacts(thread) {
  const times = STATE_NAMES.map(() => 0);
  forEachSample(thread, state.range ?? ALL_TIME, (_, threadState, ns) => (times[threadState] += ns));
  const capital = (/** @type {string} */ words) => words.charAt(0).toUpperCase() + words.slice(1);
  return [
    ["Process", linkTo(thread.process, `${thread.process.label} (pid ${thread.process.pid})`)],
    ...times.map((ns, at) => /** @type {Fact} */ ([capital(STATE_NAMES[at]), ns > 0 && duration(ns)])),
  ];
}

/** @type {(event: TimelineEvent) => Fact[]} */
function gpuFacts(event) {
  const { work, call, process, start, end } = event;
  if (!work) {
    const launched = (event.launched ?? []).filter(({ label }) => !label.row);
    const words =
      launched.length === 1
        ? launched[0].label.name.slice(0, MAX_LAUNCHED_CHARS)
        : `${counted(launched.length, "operation")} on this page`;
    return [["Launched", launched.length > 0 && linkTo(launched[0], words)]];
  }
  const device = work.device === null ? null : deviceOf(process, work);
  const launch = call && !event.label.row && `${call.label.name} in ${nameOfThread(threadOf(process, call.tid))}`;
  return [
    ["Size", work.bytes !== undefined && bytes(work.bytes)],
    ["Throughput", !!work.bytes && end > start && `${bytes((work.bytes * 1e9) / (end - start))}/s`],
    ...work.facts.map(({ term, value }) => /** @type {Fact} */ ([term, value])),
    ["Device", device?.label],
    ["UUID", device?.uuid],
    ["Stream", work.stream !== null && `${work.stream}`],
    ["Launched by", launch && linkTo(call, `${launch}, ${duration(Math.max(start - call.start, 0))} earlier`)],
  ];
}

/** What an event's value means depends on its kind. @type {(event: TimelineEvent) => Fact} */
function valueOf({ label, value }) {
  if (label.shape === "sample") return ["Running", value && duration(Number(value))];
  if (label.shape === "gpu-call")
    return ["Result", value && [`error ${value}`, CUDA_ERRORS[value]].filter(Boolean).join(", ")];
  return [label.row ? "Result" : "Payload", value];
}

/** @type {(event: TimelineEvent) => Fact[]} */
function eventFacts(event) {
  const { label, process, tid, endedBy } = event;
  /** @type {Fact[]} */
  const mark = [["Mark at", instant(event.start, (state.to - state.from) / 1e4)]];
  const thread = process.threads.get(tid);
  return [
    ["Kind", (label.row || event.work) && label.kind],
    ...(label.shape === "instant" ? mark : timesOf(event, event.isUnfinished ? ", unfinished" : "")),
    ...endingOf(waitOf(event)),
    ["Domain", label.domain],
    ["Category", label.category],
    valueOf(event),
    ["Fields", event.fields],
    ...gpuFacts(event),
    ["Thread", tid > 0 && (thread ? nameOfThread(thread) : `${tid}`)],
    ["Ended in thread", endedBy !== null && `${endedBy}`],
    ["Process", process.label],
  ];
}

/** @param {Thing} thing */
export function detailsOf(thing) {
  switch (thing.type) {
    case "process":
      return describe(thing.label, processFacts(thing));
    case "thread":
      return describe(nameOfThread(thing), threadFacts(thing));
    case "event":
      return describe(thing.label.name || "(no name)", eventFacts(thing));
    case "frame":
      return describe(thing.callable.name, [
        ["In", thing.callable.place],
        ...timesOf(thing, ", from samples"),
        ["Running", duration(thing.running)],
        ["Thread", labelOfThread(thing.thread)],
      ]);
    case "wait":
      return describe(`A wait of ${labelOfThread(thing.thread)}`, [
        ...endingOf(thing),
        ...timesOf(thing),
        ["Stack", stackAt(thing.thread, (thing.start + thing.end) / 2)],
      ]);
    case "cause":
      return describe(thing.headline, [
        ["Time", thing.time > 0 && `${duration(thing.time)}, ${percent(thing.share)} of the wall time`],
        ["Evidence", thing.details.join("\n")],
        ["To do", `${thing.advice}.`],
      ]);
  }
}

/** @type {(thread: Thread, time: number) => HTMLElement} */
export function describeSample(thread, time) {
  const threadState = STATE_NAMES[thread.samples.states[sampleAt(thread.samples, time)]];
  return describe(labelOfThread(thread), [
    ["State", threadState],
    ["Stack", stackAt(thread, time)],
  ]);
}

/** @type {(all: Series[], time: number) => HTMLElement} */
export function describeCounters(all, time) {
  /** @type {(series: Series) => Fact} */
  function reading({ kind, name, samples }) {
    const sample = samples[firstWhere(samples, ({ start }) => start > time) - 1];
    if (kind === "cpu") return ["CPU", sample && `${sample.value.toFixed(0)}% of a core`];
    return kind === "counter"
      ? [name, sample && grouped(sample.value)]
      : [kind.toUpperCase(), sample && bytes(sample.value)];
  }
  return describe(`At ${instant(time, (state.to - state.from) / 1000)}`, all.map(reading));
}

/** @param {Span & {count: number}} bin */
export const describeLeftOut = (bin) =>
  describe(`${counted(bin.count, "short event")}, not on this page`, timesOf(bin));

/** @type {(device: Device, process: Process) => HTMLElement} */
export const describeDevice = ({ label, uuid }, process) =>
  describe(label, [
    ["UUID", uuid],
    ["Process", process.label],
  ]);

/** @param {Span} range */
export const describeRange = (range) => describe("The selected time", timesOf(range));
