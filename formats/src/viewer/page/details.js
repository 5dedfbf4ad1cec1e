// What is under the pointer, and what there is to tell about it.

/** How far from a narrow thing the pointer may be, in pixels. */
const SLACK = 4;
const ORIGINS = {
  root: "by forkline",
  found: "before forkline found it",
  attached: "before forkline attached to it",
  unknown: "at an unknown time",
};

function nearest(items, x) {
  const distance = (item) => Math.max(xOf(item.start) - x, x - xOf(item.end), 0);
  const length = (item) => item.end - item.start;
  const near = items.filter((item) => distance(item) <= SLACK);
  return near.sort((a, b) => distance(a) - distance(b) || length(a) - length(b))[0];
}

/** A process, an event, or something else with a `type` that DETAILS knows. */
function thingAt(row, x, y) {
  const time = timeAt(x);
  switch (row?.type) {
    case "process":
    case "finding":
      return row.process;
    case "group":
      return row.group.isOpen ? null : nearest(row.group.lanes.flat(), x);
    case "track":
      return nearest(row.track.lanes[Math.floor((y - row.top - 2) / HEIGHT.lane)] ?? [], x);
    case "rest": {
      const bin = nearest(row.process.rest, x);
      return bin && { ...bin, type: "rest" };
    }
    case "chart": {
      const latest = ({ samples }) => samples[firstWhere(samples, (sample) => sample.start > time) - 1];
      const readings = row.series.filter(latest).map((series) => ({ ...series, ...latest(series) }));
      return readings.length && time <= row.process.end ? { type: "readings", time, readings } : null;
    }
  }
}

const threadName = (process, tid) => `${process.threadNames.get(tid) || "thread"} ${tid}`;

/** Each gives a title, and then pairs of a term and its value. A pair with no value is left out. */
const DETAILS = {
  process(process) {
    const { critical, straggles, start, end } = process;
    const at = (time) => instant(time, Math.min(end - start, about.to) / 100);
    return [
      process.label,
      ["PID", `${process.pid}`],
      ["Wall time", duration(end - start)],
      ["Started", `${at(start)}, ${ORIGINS[process.origin] ?? `by ${process.origin} from ${process.ppid}`}`],
      ...process.execs.map(({ time, command }) => [
        "Exec",
        command === process.label ? at(time) : `${at(time)}: ${command}`,
      ]),
      ["Ended", process.status ? `${at(end)}, ${process.status}` : "still running when the recording ended"],
      ["CPU time", process.cpu !== null && duration(process.cpu)],
      ["Peak RSS", process.rss !== null && bytes(process.rss)],
      ["GPU busy", process.busy.length && busyTimeOf(process)],
      ["Events", process.events > 0 && grouped(process.events)],
      ["Critical path", critical && `${critical.cell["Own Time"]} of its own, ${critical.share}% of the wall time`],
      ["Straggler", straggles && slowdownOf(straggles)],
      ...process.findings.map(({ headline, advice }) => [
        advice === null ? "Note" : "Finding",
        `${headline}. ${advice ?? ""}`,
      ]),
    ];
  },
  event(event) {
    const { label, process, track, tid, start, end, more = {} } = event;
    return [
      label.name || "(no name)",
      ["Kind", (track.row || track.device) && label.kind],
      ["Duration", label.shape !== "instant" && duration(end - start) + (more.unfinished ? ", unfinished" : "")],
      [label.shape === "instant" ? "Mark at" : "Start", instant(start, (end - start) / 100)],
      ["Domain", label.domain],
      ["Category", label.category],
      label.shape === "sample"
        ? ["Running", more.payload && duration(Number(more.payload))]
        : [errorOf(event) ? "Result" : "Payload", errorOf(event) || more.payload],
      ["Fields", more.fields],
      ...cudaDetails(event),
      ["Thread", tid && threadName(process, tid)],
      ["Ended by", more.endedBy && threadName(process, more.endedBy)],
      ["Process", process.label],
    ];
  },
  stream: ({ process, track: { device, stream } }) => [
    device.label,
    ["UUID", device.uuid],
    ["Stream", `${stream}`],
    ["Process", process.label],
  ],
  rest: ({ start, end, count }) => [
    `${counted(count, "short event")}, not on this page`,
    ["From", instant(start, (end - start) / 10)],
    ["To", instant(end, (end - start) / 10)],
  ],
  readings: ({ time, readings }) => [
    `At ${instant(time, (view.to - view.from) / view.width)}`,
    ...readings.map(({ kind, name, value }) => {
      if (kind === "cpu") return ["CPU", `${value.toFixed(0)}% of a core`];
      return kind === "counter" ? [name, grouped(value)] : [kind.toUpperCase(), bytes(value)];
    }),
  ],
};

function slowdownOf({ cell, range }) {
  return `${range.replace(/^:/, "")} takes ${cell.Avg} on average, against ${cell["Others' Avg"]} in the others`;
}

function detailsOf(thing) {
  const [title, ...pairs] = DETAILS[thing.type](thing);
  const entries = pairs.flatMap(([term, value]) => (value ? [element("dt", "", term), element("dd", "", value)] : []));
  return element("div", "details", element("strong", "", title), element("dl", "", ...entries));
}

/** With no `thing`, hides it. */
function showTip(thing, pointer) {
  const tip = byId("tip");
  tip.hidden = !thing;
  if (!thing) return;
  tip.replaceChildren(detailsOf(thing));
  const beside = (at, size, room) => Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 0);
  const x = beside(pointer.clientX, tip.offsetWidth, innerWidth);
  tip.style.translate = `${x}px ${beside(pointer.clientY, tip.offsetHeight, innerHeight)}px`;
}
