// When each process kept a GPU busy, and what there is to tell about CUDA events.

/** The results that mean the same to the runtime and to the driver. */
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
const MAX_LAUNCHED_CHARS = 120;

// The start of a kernel's name is the part that says least.
for (const label of labels.filter((label) => label.shape === "gpu-operation")) {
  label.caption = label.name.replace(/^(void )?(\w+::|\(anonymous namespace\)::)*/, "");
}

/** The stretches that any of the events cover. */
function unionOf(events) {
  const stretches = [];
  for (const { start, end } of events.sort((a, b) => a.start - b.start)) {
    const last = stretches.at(-1);
    if (last?.end >= start) last.reach = last.end = Math.max(last.end, end);
    else stretches.push({ start, end, reach: end, share: 1 });
  }
  return stretches;
}

// `busy` is a lane of stretches, each with the share of it that had work. A summary has bins of all the work instead.
for (const process of processes) {
  process.busy = data.busy ? [] : unionOf(process.ownEvents.filter((event) => event.track.device));
  process.gpuUsers = [];
}
for (const [id, start, ns] of data.busy?.bins ?? []) {
  const end = start + data.busy.width;
  processById.get(id).busy.push({ start, end, reach: end, share: Math.min(ns / data.busy.width, 1) });
}

const gpuUsers = processes.filter((process) => process.busy.length);
for (const process of gpuUsers) {
  const { busy } = process;
  const within = (start, end) => Math.max(Math.min(end, about.to) - Math.max(start, about.from), 0);
  const timeOf = ({ start, end, share }) => (data.busy ? share * (end - start) : within(start, end));
  process.busyTime = busy.reduce((sum, stretch) => sum + timeOf(stretch), 0);
  process.busyShare = Math.min(process.busyTime / (within(busy[0].start, busy.at(-1).end) || 1), 1);
  for (const holder of [process, ...ancestors(process)]) holder.gpuUsers.push(process);
}

const byBusyShare = gpuUsers.toSorted((a, b) => a.busyShare - b.busyShare);

/** Whose work a process's strip shows: its own, or that of all the processes folded into it. */
const gpuUsersIn = (process) => (process.busy.length ? [process] : process.isOpen ? [] : process.gpuUsers);

function busyTimeOf({ busyTime, busyShare }) {
  const time = `${data.busy ? "about " : ""}${duration(busyTime)}`;
  return `${time}, ${percent(busyShare)} of the time from its first work to its last`;
}

/** Only a call that failed has a value. */
function errorOf({ label, more }) {
  if (!more?.payload || label.shape !== "gpu-call") return;
  return [`error ${more.payload}`, CUDA_ERRORS[more.payload]].filter(Boolean).join(", ");
}

function launchedBy({ works = [] }) {
  const launched = works.filter((event) => event.track.device);
  if (launched.length !== 1) return launched.length && `${counted(launched.length, "operation")} on this page`;
  const { name, caption = name } = launched[0].label;
  return caption.length > MAX_LAUNCHED_CHARS ? `${caption.slice(0, MAX_LAUNCHED_CHARS)}…` : caption;
}

/** Pairs of a term and its value, as in details.js. */
function cudaDetails(event) {
  const { work, call, process, start, end } = event;
  if (!work) return [["Launched", launchedBy(event)]];
  const device = work.device !== null && deviceOf(event);
  const launch = call && !event.label.row && `${call.label.name} in ${threadName(process, call.tid)}`;
  return [
    ["Size", work.bytes !== undefined && bytes(work.bytes)],
    ["Throughput", work.bytes && end > start && `${bytes((work.bytes * 1e9) / (end - start))}/s`],
    ...work.facts,
    ["Device", device.label],
    ["UUID", device.uuid],
    ["Stream", work.stream !== null && `${work.stream}`],
    ["Launched by", launch && `${launch}, ${duration(Math.max(start - call.start, 0))} earlier`],
  ];
}
