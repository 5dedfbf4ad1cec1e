// The column of names beside the rows.

import { byId, element, twisty } from "#page/dom.js";
import { counted, grouped } from "#page/format.js";
import { problemsOf } from "#page/model/processes.js";
import { nameOfThread } from "#page/model/threads.js";
import { matches } from "#page/search.js";
import { state } from "#page/state.js";
import { badgeOf, selectedCause } from "#page/timeline/emphasis.js";
import { isOpen } from "#page/timeline/rows.js";

const INDENT = 10;
const MAX_INDENTS = 10;

/** @param {string} words */
const text = (words) => element("span", "text", words);

/** @param {Row} row */
const isExpanded = ({ toggles }) => (toggles ? isOpen(toggles) || isOpen(`c${toggles}`) : null);

/**
 * @param {Row} row
 * @returns {(HTMLElement | false)[]}
 */
function contentsOf(row) {
  switch (row.type) {
    case "process": {
      const { process } = row;
      const badge = badgeOf(process);
      return [
        process.failed && element("span", "failed", "✗"),
        problemsOf(process).length > 0 && element("span", "warning", "⚠"),
        text(process.label),
        badge !== null && element("span", "badge", badge),
        element("span", "pid", `${process.pid}`),
      ];
    }
    case "group": {
      const { members, key } = row.group;
      const [count, failed] = [grouped(members.length), members.filter((process) => process.failed).length];
      if (isOpen(key)) return [text(`Fold the ${count} shortest`)];
      return [text(`${count} shorter processes`), failed > 0 && element("span", "failed", `${grouped(failed)} failed`)];
    }
    case "thread":
      return [text(nameOfThread(row.thread))];
    case "more-threads":
      return [text(counted(row.count, row.areIdle ? "idle thread" : "more thread"))];
    case "stack":
      return [text("stacks")];
    case "track":
      return row.track.device
        ? [text(row.track.device.label), element("span", "", row.track.name)]
        : [text(row.track.name)];
    case "chart":
      return row.series.map(({ kind, name }) =>
        kind === "counter" ? text(name) : element("span", "", element("span", kind, "■ "), kind.toUpperCase()),
      );
    case "left-out":
      return [text("events left out")];
    case "finding":
      return [text(`⚠ ${row.finding.code}`)];
  }
}

/** @param {Row} row */
function depthOf(row) {
  if (row.type === "group") return (row.group.parent?.depth ?? -1) + 1;
  const isInThread = row.type === "stack" || (row.type === "track" && row.track.thread);
  return Math.min(row.process.depth, MAX_INDENTS) + (row.type === "process" ? 0 : isInThread ? 2 : 1);
}

/** @type {WeakMap<Row, HTMLElement>} */
const names = new WeakMap();

/** @param {Row} row */
function nameOf(row) {
  let name = names.get(row);
  if (!name) {
    name = element("div", `name ${row.type}`, twisty(isExpanded(row)), ...contentsOf(row));
    Object.assign(name.style, {
      height: `${row.height}px`,
      paddingLeft: `${8 + Math.min(depthOf(row), MAX_INDENTS + 2) * INDENT}px`,
    });
    name.role = "treeitem";
    if (row.toggles) name.ariaExpanded = `${isExpanded(row)}`;
    names.set(row, name);
  }
  return name;
}

/**
 * An element lasts while its row is on screen, so that a click on it completes.
 * @param {Row[]} rows
 * @param {number} scroll
 */
export function placeNames(rows, scroll) {
  const [column, wanted] = [byId("names"), new Set(/** @type {Element[]} */ (rows.map(nameOf)))];
  const culprits = selectedCause()?.threads ?? [];
  for (const name of [...column.children]) if (!wanted.has(name)) name.remove();
  rows.forEach((row, at) => {
    const name = nameOf(row);
    if (column.children[at] !== name) column.insertBefore(name, column.children[at] ?? null);
    name.style.top = `${row.top - scroll}px`;
    const own = row.type === "process" ? row.process : row.type === "thread" ? row.thread : null;
    name.classList.toggle(
      "culprit",
      culprits.some((thread) => thread === own || thread.process === own),
    );
    name.classList.toggle("selected", own !== null && own === state.selected);
    name.classList.toggle("dimmed", matches.isActive && row.type === "process" && !matches.holders.has(row.process));
  });
}
