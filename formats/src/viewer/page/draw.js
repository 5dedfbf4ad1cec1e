// Painting the rows on a canvas.

function* visible(lane) {
  for (let at = firstWhere(lane, (item) => item.reach >= view.from); lane[at]?.start <= view.to; at++) {
    if (lane[at].end >= view.from) yield lane[at];
  }
}

/** The selected event, and with it the launch or the work that belongs to it. */
const isOutlined = (event) =>
  view.selected && (event === view.selected || event === view.selected.call || event.call === view.selected);

function drawLane(pen, lane, y) {
  const height = HEIGHT.lane - 1;
  let [paintedTo, wasLit] = [-Infinity, false];
  for (const event of visible(lane)) {
    const { label } = event;
    const isLit = !view.isSearching || label.isMatch;
    // Of the many that share a pixel, one is enough.
    if (xOf(event.end) < paintedTo && (wasLit || !isLit) && !isOutlined(event)) continue;
    const [x, width] = extentOf(event.start, event.end);
    [paintedTo, wasLit] = [x + width, isLit];
    pen.globalAlpha = isLit ? 1 : DIMMED;
    if (label.shape === "instant") {
      pen.fillStyle = event === view.selected ? colors.focus : colors.faint;
      pen.fill(new Path2D(`M${x} ${y + 3}l5 5.5l-5 5.5l-5 -5.5z`));
      continue;
    }
    const isHot = label.straggles && event.process === culprit;
    fill(pen, isHot ? colors.hot : (label.fill ??= fillOf(label)), x, y, width > 3 ? width - 1 : width, height);
    if (event.more?.unfinished) fill(pen, colors.warning, x + width - 3, y, 3, height);
    if (errorOf(event)) fill(pen, colors.ink, x + width - 2, y, 2, height);
    const room = width - 6 + Math.min(x, 0);
    const words = label.caption ?? label.name;
    caption(pen, colors[isHot ? "on-hot" : "ink"], words, Math.max(x, 0) + 3, y + height / 2, room);
    if (isOutlined(event)) outline(pen, colors.focus, x, y, width, height);
  }
  pen.globalAlpha = 1;
}

/** A bar that is pale until the first exec, with a notch at each. Red is time on the critical path. */
function drawProcess(pen, process, top) {
  const [y, height] = [top + 4, HEIGHT.process - 7];
  const [x, width] = extentOf(process.start, process.end);
  const paint = (color, start, end) => {
    const [left, across] = extentOf(start, end);
    if (end >= view.from) fill(pen, color, left, y, across, height);
    return [left, across];
  };
  const [isNarrow, middle] = [width < 70, y + height / 2];
  const name = (color) => {
    if (isNarrow) return;
    const stages = [{ time: process.start, command: process.execs.length ? "" : process.label }, ...process.execs];
    stages.forEach(({ time, command }, at) => {
      const [left, across] = extentOf(time, stages[at + 1]?.time ?? process.end);
      const words = stages[at + 1] ? command : `${duration(process.end - process.start)}   ${command}`;
      caption(pen, color, words, Math.max(left, 0) + 5, middle, across - 10 + Math.min(left, 0));
    });
  };
  pen.globalAlpha = !view.isSearching || process.isMatch ? 1 : DIMMED * 2;
  const isOnPath = view.showsPath && processes.length > 1 && process.isOnPath;
  const isWarm = view.showsPath ? isOnPath : process === culprit;
  paint(isWarm ? colors.warm : colors.process, process.start, process.end);
  if (process.execs.length && !isWarm) paint(colors.forked, process.start, process.execs[0].time);
  name(colors.ink);
  if (isOnPath) {
    const own = new Path2D();
    for (const [start, end] of process.ownStretches ?? []) {
      if (xOf(end) - xOf(start) < Math.min(3, width / 2)) continue;
      const [left, across] = paint(colors.hot, start, end);
      own.rect(left, y, across, height);
    }
    pen.save();
    pen.clip(own);
    name(colors["on-hot"]);
    pen.restore();
  }
  if (width > 6) for (const { time } of process.execs) fill(pen, colors.band, xOf(time), y, 1, height);
  if (process.failed) fill(pen, colors.ink, x + width - 1, y - 1, 2, height + 2);
  const after = [isNarrow && duration(process.end - process.start), process.failed && process.status];
  if (process.end >= view.from && process.start <= view.to) {
    const words = after.filter(Boolean).join(", ");
    const room = pen.measureText(words).width + 6;
    const left = x + width + room < view.width ? x + width + 6 : x - room;
    if (left >= 0) caption(pen, process.failed ? colors.warning : colors.faint, words, left, middle, room);
  }
  if (process === view.selected) outline(pen, colors.focus, x, y, width, height);
  pen.globalAlpha = 1;
}

/** A strip under the bar, as high in each pixel as the share of that time in which the GPUs were busy. */
function drawBusy(pen, process, top) {
  const users = gpuUsersIn(process);
  if (!users.length) return;
  const shares = new Float32Array(Math.ceil(view.width));
  for (const { busy } of users) {
    for (const { start, end, share } of visible(busy)) {
      const [left, right] = [Math.max(xOf(start), 0), Math.min(xOf(end), shares.length)];
      for (let x = Math.floor(left); x < right; x++) shares[x] += share * (Math.min(x + 1, right) - Math.max(x, left));
    }
  }
  const bottom = top + HEIGHT.process + HEIGHT.busy - 2;
  shares.forEach((share, x) => {
    const height = Math.max((share / users.length) * HEIGHT.busy, 1);
    if (share > 0) fill(pen, colors.gpu, x, bottom - height, 1, height);
  });
}

function drawGroup(pen, { isOpen, lanes }, top) {
  const height = (HEIGHT.group - 6) / lanes.length;
  (isOpen ? [] : lanes).forEach((lane, at) => {
    for (const process of visible(lane)) {
      const [x, width] = extentOf(process.start, process.end);
      const color = process.isMatch ? "focus" : view.showsPath && process.isOnPath ? "warm" : "process";
      fill(pen, colors[color], x, top + 4 + at * height, width > 3 ? width - 1 : width, height - 1);
    }
  });
}

/** A sample holds until the next. RSS and PSS are lines, so that they can share a row with CPU. */
function drawSeries(pen, { process, kind, samples, low, high }, top) {
  const yOf = (value) => top + HEIGHT.chart - 2 - ((value - low) / (high - low || 1)) * (HEIGHT.chart - 5);
  const first = Math.max(firstWhere(samples, (sample) => sample.start > view.from) - 1, 0);
  for (let at = first; samples[at]?.start <= view.to; at++) {
    const { start, value } = samples[at];
    const [x, width] = extentOf(start, samples[at + 1]?.start ?? process.end);
    const [y, before] = [yOf(value), yOf(samples[at - 1]?.value ?? value)];
    if (kind === "rss" || kind === "pss") {
      // The drop to nothing at the exit would only be clutter.
      if (value === 0) continue;
      fill(pen, colors[kind], x, y, width, 1);
      fill(pen, colors[kind], x, Math.min(y, before), 1, Math.abs(y - before));
    } else {
      fill(pen, colors.cpu, Math.floor(x), Math.min(y, yOf(0)), Math.ceil(width + 0.5), Math.abs(yOf(0) - y) + 1);
    }
  }
}

function drawRest(pen, process, top) {
  process.busiest ??= process.rest.reduce((most, bin) => Math.max(most, bin.count), 1);
  for (const { start, end, count } of process.rest) {
    if (end < view.from || start > view.to) continue;
    const [x, width] = extentOf(start, end);
    const height = 1 + (count / process.busiest) * (HEIGHT.chart - 5);
    fill(pen, colors["grey-range"], Math.floor(x), top + HEIGHT.chart - 2 - height, Math.ceil(width + 0.5), height);
  }
}

const DRAW_ROW = {
  process(pen, { process }, y) {
    drawProcess(pen, process, y);
    drawBusy(pen, process, y);
  },
  group: (pen, row, y) => drawGroup(pen, row.group, y),
  track: (pen, row, y) => row.track.lanes.forEach((lane, at) => drawLane(pen, lane, y + 2 + at * HEIGHT.lane)),
  chart: (pen, row, y) => row.series.forEach((series) => drawSeries(pen, series, y)),
  sampled() {},
  rest: (pen, row, y) => drawRest(pen, row.process, y),
  finding(pen, { finding, height }, y) {
    fill(pen, colors["warning-paper"], 0, y, view.width, height);
    caption(pen, colors.ink, `${finding.headline}. ${finding.advice}`, 8, y + height / 2, view.width - 16);
  },
};

/** Greys out the time before, between and after the stretches that were captured. */
function shadeUncaptured(pen) {
  const edges = [about.from, ...about.captured.flat(), about.to];
  pen.globalAlpha = 0.2;
  for (let at = 0; at < edges.length; at += 2) {
    const [start, end] = [Math.max(edges[at], view.from), Math.min(edges[at + 1], view.to)];
    if (start < end) fill(pen, colors.faint, xOf(start), 0, xOf(end) - xOf(start), view.height);
  }
  pen.globalAlpha = 1;
}

/** Round times, far enough apart for their labels. */
function ticks() {
  const least = Math.max(((view.to - view.from) / view.width) * 100, 1);
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least);
  const first = Math.max(Math.ceil(view.from / step), 0);
  const times = Array.from({ length: Math.floor(view.to / step) - first + 1 }, (_, at) => (first + at) * step);
  return times.map((time) => ({ x: Math.round(xOf(time)), words: time ? instant(time, step, view.to) : "0" }));
}

/** `rows` are those on screen, which begins `scroll` pixels down. */
function draw(rows, scroll) {
  const [pen, axis] = [cleared(byId("plot"), view.height), cleared(byId("axis"), 26)];
  const heads = rows.filter((row) => row.type === "process" || row.type === "group");
  for (const { top, height } of heads) {
    fill(pen, colors.band, 0, top - scroll, view.width, height);
    fill(pen, colors.line, 0, top - scroll, view.width, 1);
  }
  for (const { x, words } of ticks()) {
    fill(pen, colors.line, x, 0, 1, view.height);
    fill(axis, colors.line, x, 6, 1, 20);
    if (x + 5 + axis.measureText(words).width < view.width) caption(axis, colors.faint, words, x + 5, 14, 100);
  }
  // Each fork is a line down from the parent's bar, which may be above the screen.
  const tops = new Map(heads.map((row) => [row.process, row.top - scroll + HEIGHT.process - 3]));
  pen.globalAlpha = 0.3;
  for (const { process } of heads) {
    if (!process || process.parent === forest) continue;
    const from = tops.get(process.parent) ?? 0;
    fill(pen, colors.faint, Math.round(xOf(process.start)) - 1, from, 1, tops.get(process) - from);
  }
  pen.globalAlpha = 1;
  for (const row of rows) DRAW_ROW[row.type](pen, row, row.top - scroll);
  shadeUncaptured(pen);
}
