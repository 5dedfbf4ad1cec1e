// The events, each in a lane of a track.

import { data, objectsOf } from "#page/data.js";
import { processOf } from "#page/model/processes.js";
import { intoLanes } from "#page/model/spans.js";
import { threadOf } from "#page/model/threads.js";

/** Ranges nest this deep, and others lie this many side by side, before they share the last lane. */
const MAX_DEPTHS = 200;
const MAX_LANES = 24;
/** Nearly every thread has these, so they are shown only while it is open. */
const DETAIL_ROWS = ["blocking calls", "CUDA calls"];

/** @type {Label[]} */
export const labels = [];
/** @type {TimelineEvent[]} */
export const events = [];

for (const { process, number, label, uuid } of objectsOf(data.devices)) {
  processOf(process).devices.set(number, { label, uuid });
}

for (const family of Object.values(data.families)) {
  /** @type {Label[]} */
  const own = family.labels.map((label) => ({ ...label, shape: data.shapes[label.kind], events: [] }));
  for (const label of own) labels.push(label);
  for (const fields of objectsOf(family.events)) {
    /** @type {TimelineEvent} */
    const event = {
      type: "event",
      key: `e${events.length}`,
      label: own[fields.label],
      process: processOf(fields.process),
      tid: fields.tid,
      start: fields.start,
      end: fields.start + fields.duration,
      reach: 0,
      depth: fields.depth,
      correlation: fields.correlation,
      work: fields.work === null ? null : family.works[fields.work],
      value: fields.value,
      fields: fields.fields,
      endedBy: fields.endedBy,
      isUnfinished: Boolean(fields.isUnfinished),
      call: null,
      launched: null,
    };
    event.label.events.push(event);
    events.push(event);
  }
}

/** `domain:name`, or in the default domain the name alone. @param {Label} label */
export const qualifiedName = ({ domain, name }) => (domain ? `${domain}:${name}` : name);

/**
 * @param {Process} process
 * @param {Work} work
 * @returns {Device}
 */
export const deviceOf = (process, { device }) =>
  process.devices.get(device ?? -1) ?? { label: device === null ? "unknown GPU" : `GPU ${device}`, uuid: "" };

/**
 * Joins one process's work with its calls. A synchronisation takes the thread of the call that waited.
 * @param {TimelineEvent[]} own
 */
function linkCalls(own) {
  /** @type {Map<number | null, TimelineEvent>} */
  const calls = new Map();
  for (const event of own.filter((it) => it.correlation && !it.work)) {
    // A driver call shares the id of the runtime call around it.
    if (event.start < (calls.get(event.correlation)?.start ?? Infinity)) calls.set(event.correlation, event);
  }
  for (const event of own) {
    const call = event.work && calls.get(event.correlation);
    if (!call) continue;
    event.call = call;
    (call.launched ??= []).push(event);
    if (event.label.row) event.tid = call.tid;
  }
}

/**
 * What tells an event's track from the others of its process. Start/end ranges and GPU work belong to no thread.
 * @param {TimelineEvent} event
 */
function trackKey({ label, tid, work }) {
  if (label.row) return `row ${tid} ${label.row}`;
  if (work) return `gpu ${work.device} ${work.stream}`;
  return label.shape === "async-range" ? `shared ${label.domain}` : `own ${tid} ${label.domain}`;
}

/**
 * @param {TimelineEvent[]} members
 * @returns {Track}
 */
function trackOf(members) {
  const [{ label, process, tid, work }] = members;
  const device = work && !label.row ? deviceOf(process, work) : null;
  const isShared = !label.row && label.shape === "async-range";
  const thread = device || isShared ? null : threadOf(process, tid);
  const inDomain = [isShared ? "start/end ranges" : "ranges", label.domain].filter(Boolean).join(" of ");
  const name = label.row ?? (device ? `stream ${work?.stream ?? "unknown"}` : inDomain);
  const marks = members.filter((it) => it.label.shape === "instant");
  const ranges = members.filter((it) => it.label.shape !== "instant");
  const lanes = thread && !label.row ? intoLanes(ranges, MAX_DEPTHS, (it) => it.depth) : intoLanes(ranges, MAX_LANES);
  return { thread, name, device, isDetail: DETAIL_ROWS.includes(name), lanes: lanes.concat(intoLanes(marks, 1)) };
}

const collator = new Intl.Collator("en", { numeric: true });
/** @type {(track: Track) => string} */
const orderOf = ({ device, isDetail, name }) => `${device ? `2${device.label}` : Number(isDetail)} ${name}`;

/** @type {Map<TimelineEvent[], Track>} */
const trackByLane = new Map();

for (const [process, own] of Map.groupBy(events, (event) => event.process)) {
  linkCalls(own);
  const tracks = [...Map.groupBy(own, trackKey).values()].map(trackOf);
  for (const track of tracks.sort((a, b) => collator.compare(orderOf(a), orderOf(b)))) {
    (track.thread ?? process).tracks.push(track);
    for (const lane of track.lanes) trackByLane.set(lane, track);
  }
}

/** The track that has an event, and the event's lane in it. @param {TimelineEvent} event */
export function placeOf(event) {
  const { process, tid } = event;
  const tracks = [...process.tracks, ...(process.threads.get(tid)?.tracks ?? [])];
  const lane = /** @type {TimelineEvent[]} */ (tracks.flatMap((it) => it.lanes).find((it) => it.includes(event)));
  return { lane, track: /** @type {Track} */ (trackByLane.get(lane)) };
}
