// Threads, with their samples and their waits.

import { data, objectsOf } from "#page/data.js";
import { processOf } from "#page/model/processes.js";
import { firstWhere } from "#page/model/spans.js";

/** The numbers are those of the recording's format. */
export const STATE = { onCpu: 1, queued: 2, sleeping: 3, uninterruptible: 4, stopped: 5, gilWait: 6 };
export const STATE_NAMES = ["", "on a CPU", "queued for a CPU", "sleeping", "in I/O", "stopped", "waiting for the GIL"];

/** @param {number} state */
export const isRunning = (state) => state === STATE.onCpu || state === STATE.queued;

/** @param {Record<"delays" | "durations" | "states" | "stacks", number[]>} columns In microseconds. */
function samplesFrom({ delays, durations, states, stacks }) {
  const [starts, reaches] = [new Float64Array(delays.length), new Float64Array(delays.length)];
  for (let at = 0, start = 0, reach = 0; at < delays.length; at++) {
    starts[at] = start += delays[at] * 1000;
    reaches[at] = reach = Math.max(reach, start + durations[at] * 1000);
  }
  const lengths = new Float64Array(durations).map((microseconds) => microseconds * 1000);
  return { starts, reaches, durations: lengths, states: new Uint8Array(states), stacks: new Uint32Array(stacks) };
}

const NO_SAMPLES = samplesFrom({ delays: [], durations: [], states: [], stacks: [] });

/** @type {Thread[]} */
export const threads = [];

/**
 * A thread that nothing has mentioned yet is added.
 * @param {Process} process
 * @param {number} tid
 */
export function threadOf(process, tid) {
  let thread = process.threads.get(tid);
  if (!thread) {
    const { id, start, end } = process;
    const contents = { samples: NO_SAMPLES, tracks: [], waits: [] };
    thread = { type: "thread", key: `t${id}.${tid}`, process, tid, start, end, name: "", isIdle: false, ...contents };
    process.threads.set(tid, thread);
    threads.push(thread);
  }
  return thread;
}

/** @param {Thread} thread */
export const nameOfThread = ({ name, tid }) => (tid ? `${name || "thread"} ${tid}` : "unknown thread");

/** Its process's label, after its own name unless it is the first. @param {Thread} thread */
export function labelOfThread(thread) {
  const { label, pid } = thread.process;
  return thread.tid === pid ? `${label} (pid ${pid})` : `${nameOfThread(thread)} of ${label}`;
}

for (const { process, tid, name, isIdle } of objectsOf(data.threads)) {
  Object.assign(threadOf(processOf(process), tid), { name, isIdle });
}

for (const columns of data.samples) {
  const [thread, samples] = [threadOf(processOf(columns.process), columns.tid), samplesFrom(columns)];
  Object.assign(thread, { samples, start: samples.starts[0], end: samples.reaches.at(-1) });
}

/**
 * The indexes from the first sample that may overlap the span to the one after the last.
 * @param {Samples} samples
 * @param {Span} span
 */
export function indexesIn({ starts, reaches }, { start, end }) {
  return [firstWhere(reaches, (reach) => reach > start), firstWhere(starts, (time) => time > end)];
}

/**
 * The index of the sample that covers the time, or -1.
 * @param {Samples} samples
 * @param {number} time
 */
export function sampleAt(samples, time) {
  const [first, last] = indexesIn(samples, { start: time, end: time });
  for (let at = last - 1; at >= first; at--) if (samples.starts[at] + samples.durations[at] >= time) return at;
  return -1;
}

/** The longest first. */
export const waits = objectsOf(data.waits).map((fields, index) => {
  const { start, duration, object, link, wakerProcess, wakerTid, wakeTime } = fields;
  const [process, end] = [processOf(fields.process), start + duration];
  const thread = threadOf(process, fields.tid);
  const waker = wakerProcess === null ? null : threadOf(processOf(wakerProcess), wakerTid);
  /** @type {Wait} */
  const wait = { type: "wait", key: `w${index}`, process, thread, start, end, object, link, waker, wakeTime };
  thread.waits.push(wait);
  return wait;
});

/**
 * The thread's wait at a time. Of two, the shorter is the more exact.
 * @param {Thread} thread
 * @param {number} time
 */
export const waitAt = (thread, time) => thread.waits.findLast(({ start, end }) => start <= time && time <= end) ?? null;
