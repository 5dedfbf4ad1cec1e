// Moving about, and keeping the rows' names and the canvas in step.

const scroller = byId("scroller");
/** The narrowest view, in nanoseconds. */
const MIN_SPAN = 100;
const INDENT = 12;
const MAX_INDENTS = 10;

function withMargin(from, to) {
  const margin = Math.max((to - from) / 100, MIN_SPAN);
  return { from: from - margin, to: to + margin };
}

const whole = withMargin(about.from, about.to);
/** The page opens on this, since the events may begin hours after the processes. */
const captured = about.captured.length ? withMargin(about.captured[0][0], about.captured.at(-1)[1]) : whole;

const rowAt = (y) => layout.rows[firstWhere(layout.rows, (row) => row.top + row.height > y)];

function twisty(isOpen) {
  const mark = element("span", "twisty");
  if (isOpen !== null) mark.setAttribute("aria-expanded", Boolean(isOpen));
  return mark;
}

function badgeOf(process) {
  if (process.straggles) return `${process.straggles.cell.Slowdown}×`;
  if (process === fault?.process) return fault.kind;
  if (process === culprit && process.critical) return `${Math.round(process.critical.share)}%`;
}

const nameText = (...words) => element("span", "text", ...words);

/** The contents of each type of row in the column of names. */
const NAME_ROW = {
  process: ({ process }) => [
    twisty(canExpand(process) ? Boolean(process.isOpen) : null),
    nameText(process.label),
    badgeOf(process) && element("span", "badge", badgeOf(process)),
    element("span", "pid", `${process.pid}`),
  ],
  group: ({ group }) => [
    twisty(Boolean(group.isOpen)),
    nameText(group.isOpen ? `Fold the ${grouped(group.count)} shortest` : `${grouped(group.count)} shorter processes`),
  ],
  track({ process, track }) {
    if (track.device) return [nameText(track.device.label), element("span", "", `stream ${track.stream}`)];
    const owner = track.isShared ? "start/end" : track.tid ? threadName(process, track.tid) : "unknown thread";
    if (track.row) return [nameText(owner), element("span", "", track.row)];
    return [nameText(track.domain ? `${owner} · ${track.domain}` : owner)];
  },
  chart: ({ series }) =>
    series.map(({ kind, name }) =>
      kind === "counter" ? nameText(name) : element("span", "", element("span", kind, "■ "), kind.toUpperCase()),
    ),
  sampled: ({ sampled }) => [twisty(sampled.isOpen), nameText("states and stacks")],
  rest: () => [nameText("events left out")],
  finding: () => [nameText("⚠ finding")],
};

function nameOf(row) {
  const { type, process } = row;
  const isButton = ["process", "group", "sampled"].includes(type);
  const name = element(isButton ? "button" : "div", `name ${type}`, ...NAME_ROW[type](row));
  const depth = type === "group" ? row.group.parent.depth + 1 : process.depth;
  const inset = 10 + Math.min(depth, MAX_INDENTS) * INDENT + (type === "process" || type === "group" ? 0 : 16);
  Object.assign(name.style, { height: `${row.height}px`, paddingLeft: `${inset}px` });
  return name;
}

/** An element lasts while its row is on screen, so that it keeps the focus and a click on it completes. */
function placeNames(rows, scroll) {
  const column = byId("names");
  const wanted = new Set(rows.map((row) => (row.name ??= nameOf(row))));
  for (const name of [...column.children]) if (!wanted.has(name)) name.remove();
  rows.forEach(({ name, type, process, top }, at) => {
    if (column.children[at] !== name) column.insertBefore(name, column.children[at] ?? null);
    name.style.top = `${top - scroll}px`;
    if (type !== "process") return;
    name.classList.toggle("culprit", process === culprit);
    name.classList.toggle("selected", process === view.selected);
    name.classList.toggle("dimmed", view.isSearching && !process.isMatch && !process.hasMatch);
  });
}

let isRenderDue = false;

function render() {
  if (isRenderDue) return;
  isRenderDue = true;
  requestAnimationFrame(() => {
    isRenderDue = false;
    view.width = Math.max(scroller.clientWidth - byId("names").offsetWidth, 1);
    view.height = scroller.clientHeight;
    byId("window").style.height = `${view.height}px`;
    const scroll = Math.round(scroller.scrollTop);
    const first = firstWhere(layout.rows, (row) => row.top + row.height > scroll);
    const rows = layout.rows.slice(
      first,
      firstWhere(layout.rows, (row) => row.top >= scroll + view.height),
    );
    placeNames(rows, scroll);
    draw(rows, scroll);
  });
}

function refresh() {
  layOut();
  byId("extent").style.height = `${layout.height}px`;
  render();
}

function show(from, to) {
  const span = clamp(to - from, MIN_SPAN, whole.to - whole.from);
  view.from = clamp((from + to - span) / 2, whole.from, whole.to - span);
  view.to = view.from + span;
  render();
}

/** The time under `x` stays there. */
function zoom(factor, x) {
  const span = Math.max((view.to - view.from) * factor, MIN_SPAN);
  const from = timeAt(x) - (x / view.width) * span;
  show(from, from + span);
}

function pan(pixels) {
  show(timeAt(pixels), timeAt(view.width + pixels));
}

/** `margin` is in lengths of the thing. */
function fit({ start, end }, margin = 0.05) {
  const extra = end > start ? (end - start) * margin : (view.to - view.from) / 8;
  show(start - extra, end + extra);
}

function scrollToRowOf(thing) {
  const row = layout.rows.find((row) => (thing.track ? row.track === thing.track : row.process === thing));
  const needed = (thing.track ? [] : ownRows(thing)).reduce((sum, own) => sum + own.height, row.height);
  if (row.top < scroller.scrollTop || row.top + needed > scroller.scrollTop + scroller.clientHeight) {
    scroller.scrollTop = row.top - clamp(scroller.clientHeight - needed, 0, scroller.clientHeight / 3);
  }
}

/** Selects a process or an event, and brings it on screen at a size that can be seen. */
function goTo(thing) {
  const process = thing.process ?? thing;
  reveal(process);
  process.isOpen = true;
  if (thing.track?.isSampled) process.sampled.isOpen = true;
  view.selected = thing;
  refresh();
  scrollToRowOf(thing);
  const isSpeck = thing.end > thing.start && xOf(thing.end) - xOf(thing.start) < 8;
  if (isSpeck || thing.end < view.from || thing.start > view.to) fit(thing, 2);
}
