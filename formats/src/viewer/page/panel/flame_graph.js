// The flame graph, with callers above their callees. A click makes a box fill the width.

import { caption, cleared, color, colorOfCallable, DIMMED, fill } from "#page/canvas.js";
import { describe } from "#page/details.js";
import { byId, element, showTip } from "#page/dom.js";
import { duration, percent } from "#page/format.js";
import { childrenOf } from "#page/model/profile.js";
import { chosenTree, profileTools } from "#page/panel/profile_tools.js";
import { matches } from "#page/search.js";
import { changed, state } from "#page/state.js";

/** @import { View } from "#page/panel/tabs.js" */

const LANE = 18;
const MARGIN = 16;
const LEAST_PIXELS = 0.7;

/** @typedef {{node: CallNode, x: number, width: number, depth: number}} Box */

/** From the root down to a node. @param {CallNode} node */
function lineage(node) {
  const nodes = [node];
  for (let above = node.parent; above; above = above.parent) nodes.unshift(above);
  return nodes;
}

/**
 * The boxes that are wide enough to see. The one that is zoomed to and its callers fill the width.
 * @param {CallNode} root
 * @param {number} width
 */
export function boxesOf(root, width) {
  const zoomed = state.zoomedTo.reduce((node, name) => childrenOf(node).find((it) => it.name === name) ?? node, root);
  /** @type {Box[]} */
  const boxes = lineage(zoomed).map((node, depth) => ({ node, x: 0, width, depth }));
  for (let at = boxes.length - 1; at < boxes.length; at++) {
    let { x } = boxes[at];
    for (const node of childrenOf(boxes[at].node)) {
      const across = (width * node.total) / zoomed.total;
      if (across < LEAST_PIXELS) break;
      boxes.push({ node, x, width: across, depth: boxes[at].depth + 1 });
      x += across;
    }
  }
  return boxes;
}

/** @type {(canvas: HTMLCanvasElement, boxes: Box[]) => void} */
function paint(canvas, boxes) {
  const pen = cleared(canvas, boxes[0].width, (boxes[boxes.length - 1].depth + 1) * LANE);
  const marksMatches = matches.callables.size > 0;
  for (const { node, x, width, depth } of boxes) {
    const { callable, name, total } = node;
    pen.globalAlpha = marksMatches && !(callable && matches.callables.has(callable)) ? 2 * DIMMED : 1;
    fill(
      pen,
      callable ? colorOfCallable(callable) : color("process"),
      x,
      depth * LANE,
      width > 2 ? width - 1 : width,
      LANE - 1,
    );
    caption(
      pen,
      color("ink"),
      width > 120 ? `${name}  ${duration(total)}` : name,
      x + 4,
      (depth + 0.5) * LANE - 0.5,
      width - 8,
    );
  }
}

/** @returns {View} */
export function flameGraphView() {
  const root = chosenTree();
  if (!root.total)
    return { tools: profileTools(), contents: [element("p", "", "There are no such samples in that time.")] };
  const canvas = Object.assign(element("canvas", ""), {
    id: "flame",
    role: "img",
    ariaLabel: "Flame graph. The call tree has it as text.",
  });
  /** @type {Box[]} */
  let boxes = [];
  /** @param {MouseEvent} event */
  const nodeAt = ({ offsetX, offsetY }) =>
    boxes.find(({ x, width, depth }) => depth === Math.floor(offsetY / LANE) && x <= offsetX && offsetX < x + width)
      ?.node;
  canvas.addEventListener("pointermove", (event) => {
    const node = nodeAt(event);
    if (!node) return showTip(null);
    const words = (/** @type {number} */ ns) => ns > 0 && `${duration(ns)}, ${percent(ns / root.total)}`;
    showTip(
      describe(node.callable?.name ?? node.name, [
        ["In", node.callable?.place],
        ["Total", words(node.total)],
        ["Self", words(node.self)],
      ]),
      event,
    );
  });
  canvas.addEventListener("pointerleave", () => showTip(null));
  canvas.addEventListener("click", (event) => {
    const node = nodeAt(event);
    state.zoomedTo = node
      ? lineage(node)
          .slice(1)
          .map(({ name }) => name)
      : [];
    showTip(null);
    changed("options");
  });
  function onShown() {
    boxes = boxesOf(root, Math.max(byId("panel").clientWidth - 2 * MARGIN, 1));
    paint(canvas, boxes);
  }
  return { tools: profileTools(), contents: [canvas], onShown };
}
