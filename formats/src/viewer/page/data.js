// The data that forkline has put in the page.

import { byId } from "#page/dom.js";

/**
 * Records whose fields are named once. A row may stop short, and the fields that it lacks are null.
 * @template T
 * @typedef {{fields: (keyof T)[], rows: unknown[][]}} Records
 */

/** @typedef {{width: number, bins: Records<{process: number, start: number, total: number}>}} Totals */

/**
 * @typedef {Omit<Process, "parent" | "execs" | "failed"> &
 *   {parent: number | null, failed?: true, execs: {time: number, command: number | null}[]}} ProcessData
 * @typedef {Pick<TimelineEvent, "tid" | "start" | "depth" | "correlation" | "value" | "fields" | "endedBy"> &
 *   {label: number, process: number, duration: number, work: number | null, isUnfinished: true | null}} EventData
 * @typedef {Pick<Wait, "start" | "object" | "link" | "wakeTime"> &
 *   {process: number, tid: number, duration: number, wakerProcess: number | null, wakerTid: number}} WaitData
 * @typedef {Pick<Cause, "kind" | "isFault" | "function" | "isImport" | "time" | "headline" | "details" | "advice"> &
 *   {threads: {process: number, tid: number}[], during: Span | null}} CauseData
 */

/**
 * @typedef {object} About
 * @property {string | null} command
 * @property {number} startedMs
 * @property {number} from
 * @property {number} to
 * @property {Span[]} captured
 * @property {number} roots
 * @property {number} hosts
 * @property {boolean} isFiltered
 * @property {number} processes
 * @property {string[]} omissions
 * @property {string[]} warnings
 */

/**
 * @typedef {object} Data
 * @property {About} about
 * @property {ProcessData[]} processes
 * @property {string[]} commands
 * @property {{code: string, count: number}[]} findings
 * @property {Records<{process: number, tid: number, name: string, isIdle: boolean}>} threads
 * @property {Record<string, {labels: Omit<Label, "shape" | "events">[], works: Work[],
 *   events: Records<EventData>}>} families
 * @property {Record<string, string>} shapes
 * @property {Totals} rest
 * @property {Totals | null} busy
 * @property {Records<Device & {process: number, number: number}>} devices
 * @property {{series: Records<{process: number, kind: string, name: string}>,
 *   samples: Records<{series: number, start: number, value: number}>}} counters
 * @property {({process: number, tid: number} &
 *   Record<"delays" | "durations" | "states" | "stacks", number[]>)[]} samples
 * @property {Records<Omit<Callable, "id"> & {line: number}>} frames
 * @property {Records<{caller: number, frame: number}>} stacks
 * @property {Records<WaitData>} waits
 * @property {{wall: number, unexplained: number, causes: CauseData[], path: Records<Span & {process: number}>}} why
 * @property {{about: Omit<Report, "rows">, rows: Report["rows"]}[]} tables
 */

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent);
export const { about } = data;

/**
 * @template T
 * @param {Records<T>} records
 * @returns {T[]}
 */
export function objectsOf({ fields, rows }) {
  return rows.map((row) => {
    const object = /** @type {Record<keyof T, unknown>} */ ({});
    for (let at = 0; at < fields.length; at++) object[fields[at]] = row[at] ?? null;
    return /** @type {T} */ (object);
  });
}
