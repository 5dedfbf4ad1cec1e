// Keeps the rows, their names and the canvas in step with the state.

import { caption, cleared, color, fill, forgetColors } from "#page/canvas.js";
import { byId } from "#page/dom.js";
import { stackLanes } from "#page/model/stacks.js";
import { changed, onChange, state } from "#page/state.js";
import { drawLanes } from "#page/timeline/draw_lanes.js";
import * as overlays from "#page/timeline/draw_overlays.js";
import { drawGroup, drawLeftOut, drawProcess, drawSeries } from "#page/timeline/draw_processes.js";
import { drawThread } from "#page/timeline/draw_threads.js";
import { placeNames } from "#page/timeline/names.js";
import { layOut, layout, rowIndexAt } from "#page/timeline/rows.js";
import { measure, plot, scroller, size } from "#page/timeline/view.js";

/** @import { Pen } from "#page/canvas.js" */

/** @type {(pen: Pen, row: Row, y: number) => void} */
function drawRow(pen, row, y) {
  if (row.type === "process") drawProcess(pen, row.process, y);
  else if (row.type === "group") drawGroup(pen, row.group, y);
  else if (row.type === "thread") drawThread(pen, row.thread, y);
  else if (row.type === "stack") drawLanes(pen, stackLanes(row.thread), y);
  else if (row.type === "track") drawLanes(pen, row.track.lanes, y);
  else if (row.type === "chart") for (const series of row.series) drawSeries(pen, series, y);
  else if (row.type === "left-out") drawLeftOut(pen, row.process, y);
  else if (row.type === "finding") {
    fill(pen, color("warning-paper"), 0, y, size.width, row.height);
    caption(
      pen,
      color("ink"),
      `${row.finding.headline}. ${row.finding.advice}`,
      8,
      y + row.height / 2,
      size.width - 16,
    );
  }
}

/**
 * The stretch of time that is being dragged out, which is not yet `state.range`.
 * @type {{range: Span | null}}
 */
export const dragged = { range: null };

export function draw() {
  measure();
  byId("window").style.height = `${size.height}px`;
  const scroll = Math.round(scroller.scrollTop);
  const rows = layout.rows.slice(rowIndexAt(scroll), rowIndexAt(scroll + size.height - 1) + 1);
  placeNames(rows, scroll);
  const pen = cleared(plot, size.width, size.height);
  const axis = cleared(/** @type {HTMLCanvasElement} */ (byId("axis")), size.width, overlays.AXIS_HEIGHT);
  for (const { top, height } of rows.filter(({ type }) => type === "process" || type === "group")) {
    fill(pen, color("band"), 0, top - scroll, size.width, height);
    fill(pen, color("line"), 0, top - scroll, size.width, 1);
  }
  overlays.drawTicks(pen, axis);
  overlays.drawForks(pen, rows, scroll);
  for (const row of rows) drawRow(pen, row, row.top - scroll);
  overlays.drawPath(pen, scroll);
  overlays.shadeUncaptured(pen);
  const range = dragged.range ?? state.range;
  if (range) overlays.drawRange(pen, axis, range);
  overlays.drawWake(pen, scroll);
}

let isDue = false;

export function drawSoon() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    draw();
  });
}

export function startRendering() {
  onChange(["rows"], () => {
    layOut();
    byId("extent").style.height = `${layout.height}px`;
  });
  onChange(["view", "rows", "selection", "range", "search", "tab"], drawSoon);
  scroller.addEventListener("scroll", () => changed("view"));
  new ResizeObserver(drawSoon).observe(scroller);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    forgetColors();
    changed("view", "options");
  });
}
