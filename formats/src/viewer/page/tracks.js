// The events, each in a lane of one of its process's tracks.

/** Anything deeper shares the last lane. */
const MAX_LANES = 24;

/** Puts each item in a lane, in order of start and outermost first. `reach` is the latest end so far in the lane. */
function intoLanes(items, maxLanes, laneOf) {
  const lanes = [];
  for (const item of items.sort((a, b) => a.start - b.start || b.end - a.end || a.depth - b.depth)) {
    const free = laneOf?.(item) ?? lanes.findIndex((lane) => lane.at(-1).reach <= item.start);
    const lane = (lanes[Math.min(free < 0 ? lanes.length : free, maxLanes - 1)] ??= []);
    item.reach = Math.max(item.end, lane.at(-1)?.reach ?? 0);
    lane.push(item);
  }
  return lanes.filter(Boolean);
}

const labels = Object.values(data.families).flatMap((family) => family.labels);
for (const label of labels) Object.assign(label, { shape: data.shapes[label.kind], events: [] });
for (const process of processes) process.ownEvents = [];

const hasAnnotations = labels.some((label) => !label.row);
/** The rows that are shown on request, in order, so that they crowd out no others. */
const SAMPLED_ROWS = ["thread states", ...(hasAnnotations ? ["Python stacks"] : []), "native stacks"];

for (const { labels, works, events } of Object.values(data.families)) {
  for (const fields of events) {
    const more = typeof fields.at(-1) === "object" ? fields.pop() : undefined;
    const [index, id, tid, start, length, depth, correlation, workIndex] = fields;
    const [label, process, work, end] = [labels[index], processById.get(id), works[workIndex], start + length];
    const event = { type: "event", label, process, tid, start, end, depth, correlation, work, more };
    label.events.push(event);
    process.ownEvents.push(event);
  }
}

/** Gives work its `call`, and a call its `works`. A synchronisation takes the thread of the call that waited. */
function linkCalls(events) {
  const calls = new Map();
  for (const event of events.filter((it) => it.correlation && !it.work)) {
    // A driver call shares the id of the runtime call around it.
    if (!(calls.get(event.correlation)?.start <= event.start)) calls.set(event.correlation, event);
  }
  for (const event of events.filter((it) => it.work && calls.has(it.correlation))) {
    event.call = calls.get(event.correlation);
    (event.call.works ??= []).push(event);
    if (event.label.row) event.tid = event.call.tid;
  }
}

const deviceOf = ({ process, work }) =>
  process.devices.get(work.device) ?? { label: work.device === null ? "unknown GPU" : `GPU ${work.device}`, uuid: "" };

/** An event's track. A thread has one for each domain and each named row. Start/end ranges belong to no one thread. */
function placeOfEvent(event) {
  const { shape, domain = "", row } = event.label;
  const { tid, process, work } = event;
  const thread = tid === process.pid ? 0 : tid || Infinity;
  if (SAMPLED_ROWS.includes(row)) return { tid, row, isSampled: true, order: [3, thread, SAMPLED_ROWS.indexOf(row)] };
  if (row) return { tid, row, order: [0, thread, 1, row] };
  if (shape === "async-range") return { isShared: true, domain, order: [1, domain] };
  if (!work) return { tid, domain, hasDepths: true, order: [0, thread, 0, domain] };
  const [device, stream] = [deviceOf(event), work.stream ?? "unknown"];
  return { device, stream, order: [2, device.label, device.uuid, work.stream ?? Infinity] };
}

function byOrder(a, b) {
  const at = a.order.findIndex((part, at) => part !== b.order[at]);
  return a.order[at] < b.order[at] ? -1 : 1;
}

for (const process of processes) {
  linkCalls(process.ownEvents);
  const tracks = new Map();
  for (const event of process.ownEvents) {
    const place = placeOfEvent(event);
    const key = place.order.join("\n");
    if (!tracks.has(key)) tracks.set(key, { ...place, events: [] });
    event.track = tracks.get(key);
    event.track.events.push(event);
  }
  process.tracks = [...tracks.values()].sort(byOrder);
  for (const track of process.tracks) {
    const marks = track.events.filter((event) => event.label.shape === "instant");
    const ranges = track.events.filter((event) => event.label.shape !== "instant");
    const rangeLanes = intoLanes(ranges, MAX_LANES, track.hasDepths ? (range) => range.depth : null);
    track.lanes = rangeLanes.concat(intoLanes(marks, 1));
  }
  const sampled = process.tracks.filter((track) => track.isSampled);
  // They begin open only in a process that has nothing to show but its blocking calls.
  const isOpen = !process.children.length && process.tracks.every((it) => it.isSampled || it.row === "blocking calls");
  if (sampled.length) process.sampled = { tracks: sampled, isOpen };
}
