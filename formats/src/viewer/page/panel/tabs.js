// The panel below the timeline, and its tabs.

import { data } from "#page/data.js";
import { describeRange, detailsOf } from "#page/details.js";
import { button, byId, element } from "#page/dom.js";
import { clamp, duration } from "#page/format.js";
import { causes, reports } from "#page/model/causes.js";
import { hasSamples } from "#page/model/profile.js";
import { lengthOf } from "#page/model/spans.js";
import { callTreeView } from "#page/panel/call_tree.js";
import { causesView } from "#page/panel/causes.js";
import { findingsView } from "#page/panel/findings.js";
import { flameGraphView } from "#page/panel/flame_graph.js";
import { processTable } from "#page/panel/processes.js";
import { reportTable } from "#page/panel/reports.js";
import { tableView } from "#page/panel/table.js";
import { changed, onChange, state } from "#page/state.js";
import { SELECTION_TAB, selectRange } from "#page/timeline/navigate.js";

/**
 * @typedef {object} View
 * @property {Node[]} tools These go in the bar above the contents.
 * @property {Node[]} contents
 * @property {() => void} [onShown] Called once it is in the document, and whenever its size or the search changes.
 */

const CAUSES_TAB = "Causes";
export const FINDINGS_TAB = "Findings";

/** @returns {View} */
function selectionView() {
  const contents = [state.selected && detailsOf(state.selected), state.range && describeRange(state.range)].filter(
    (it) => !!it,
  );
  const help = "Click anything on the timeline. Drag across it to select a time, or Shift-click to measure.";
  return { tools: [], contents: contents.length ? contents : [element("p", "", help)] };
}

/** @type {{name: string, title?: string, view: () => View}[]} */
const tabs = [
  causes.length > 0 && { name: CAUSES_TAB, view: causesView },
  { name: SELECTION_TAB, view: selectionView },
  hasSamples && { name: "Flame graph", view: flameGraphView },
  hasSamples && { name: "Call tree", view: callTreeView },
  { name: "Processes", view: () => tableView(processTable()) },
  data.findings.length > 0 && { name: FINDINGS_TAB, view: findingsView },
  ...reports.map((report) => ({ name: report.tab, title: report.title, view: () => tableView(reportTable(report)) })),
].filter((tab) => tab !== false);

export const firstTab = () => (causes.length ? CAUSES_TAB : (reports[0]?.tab ?? SELECTION_TAB));

/** With no name, closes the panel. @param {string} name */
export function openTab(name) {
  Object.assign(state, { tab: name, filter: "", sort: "" });
  changed("tab");
}

/** @type {View | undefined} */
let shown;

/** Says which time the panel is about, and lets the reader have all of it again. */
function rangeChip() {
  const chip = state.range && button("chip", () => selectRange(null), `Selected: ${duration(lengthOf(state.range))} ×`);
  return chip ? [Object.assign(chip, { title: "Clear the selected time (Escape)" })] : [];
}

/** Builds the open tab's contents anew. A control that had the focus hands it to its successor. */
function refresh() {
  const focused = document.activeElement instanceof HTMLElement && document.activeElement.dataset.focus;
  shown = tabs.find(({ name }) => name === state.tab)?.view();
  for (const tab of byId("tabs").children) tab.ariaSelected = `${tab.textContent === state.tab}`;
  byId("footer").classList.toggle("closed", !shown);
  byId("toolbar").replaceChildren(...(shown?.tools ?? []), ...rangeChip());
  byId("panel").replaceChildren(...(shown?.contents ?? []));
  shown?.onShown?.();
  for (const control of byId("footer").querySelectorAll("[data-focus]")) {
    if (control instanceof HTMLElement && control.dataset.focus === focused) control.focus();
  }
}

function listenToSplitter() {
  const splitter = byId("splitter");
  splitter.addEventListener("pointerdown", (event) => splitter.setPointerCapture(event.pointerId));
  splitter.addEventListener("pointermove", ({ pointerId, clientY }) => {
    if (!splitter.hasPointerCapture(pointerId)) return;
    byId("footer").style.setProperty("--panel-height", `${clamp(innerHeight - clientY, 90, innerHeight - 180)}px`);
  });
}

export function startPanel() {
  for (const { name, title = "" } of tabs) {
    const tab = button("", () => openTab(state.tab === name ? "" : name), name);
    byId("tabs").append(Object.assign(tab, { title, role: "tab" }));
  }
  onChange(["tab"], () => (byId("panel").scrollTop = 0));
  onChange(["tab", "range"], refresh);
  onChange(["options"], () => document.activeElement instanceof HTMLInputElement || refresh());
  onChange(["selection"], () => (state.tab === SELECTION_TAB || state.tab === CAUSES_TAB) && refresh());
  onChange(["search"], () => shown?.onShown?.());
  new ResizeObserver(() => shown?.onShown?.()).observe(byId("panel"));
  listenToSplitter();
}
