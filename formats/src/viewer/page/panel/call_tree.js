// The call tree, which opens on its heaviest branch.

import { button, element, twisty } from "#page/dom.js";
import { counted, duration, percent } from "#page/format.js";
import { childrenOf } from "#page/model/profile.js";
import { isOwn } from "#page/model/stacks.js";
import { chosenTree, profileTools } from "#page/panel/profile_tools.js";
import { listenToRowKeys } from "#page/panel/table.js";
import { findByName } from "#page/search.js";
import { state } from "#page/state.js";

/** @import { View } from "#page/panel/tabs.js" */

const MAX_CHILDREN = 200;
const MAX_INDENTS = 60;
/** A branch is opened with its parent if it has this share of that. */
const HEAVY_SHARE = 0.3;

/** @returns {View} */
export function callTreeView() {
  const [root, body] = [chosenTree(), element("tbody", "")];
  /** @type {Map<Element, {node: CallNode, depth: number}>} */
  const entries = new Map();
  /** The nodes whose children are shown. @type {Set<CallNode>} */
  const open = new Set();

  /**
   * The rows under a node.
   * @param {CallNode} parent
   * @param {number} depth
   * @returns {HTMLElement[]}
   */
  function rowsUnder(parent, depth) {
    const children = childrenOf(parent);
    open.add(parent);
    const rows = children.slice(0, MAX_CHILDREN).flatMap((node, rank) => {
      // The first level of an inverted tree is the list of hot functions that the reader has come for.
      const isHeavy = rank === 0 && node.total >= HEAVY_SHARE * parent.total && !(state.isInverted && node.callable);
      const below = node.children.size && (isHeavy || (rank === 0 && !node.callable)) ? rowsUnder(node, depth + 1) : [];
      return [rowOf(node, depth), ...below];
    });
    const smaller = children.slice(MAX_CHILDREN);
    if (!smaller.length) return rows;
    const name = `and ${counted(smaller.length, "smaller one")}`;
    const total = smaller.reduce((sum, node) => sum + node.total, 0);
    return [...rows, rowOf({ ...parent, name, callable: null, children: new Map(), total, self: 0 }, depth)];
  }

  /** @type {(node: CallNode, depth: number) => HTMLElement} */
  function rowOf(node, depth) {
    const { callable, name, total, self, children } = node;
    const isMinor = callable && !isOwn(callable);
    const label = element("td", "text", twisty(children.size ? open.has(node) : null), name);
    Object.assign(label, { title: name }).style.paddingLeft = `${16 + Math.min(depth, MAX_INDENTS) * 10}px`;
    const find =
      callable &&
      Object.assign(
        button("link", () => findByName(name), "find"),
        { tabIndex: -1 },
      );
    const figures = [percent(total / root.total), duration(total), self ? duration(self) : "", find];
    const row = element("tr", isMinor ? "leads minor" : "leads", label, ...figures.map((it) => element("td", "", it)));
    row.tabIndex = -1;
    entries.set(row, { node, depth });
    return row;
  }

  /** @param {Element} row */
  function toggle(row) {
    const entry = entries.get(row);
    if (!entry?.node.children.size) return;
    const { node, depth } = entry;
    if (open.delete(node)) {
      for (let next = row.nextElementSibling; next; next = row.nextElementSibling) {
        const below = entries.get(next);
        if (!below || below.depth <= depth) break;
        open.delete(below.node);
        next.remove();
      }
    } else {
      row.after(...rowsUnder(node, depth + 1));
    }
    row.querySelector(".twisty")?.replaceWith(twisty(open.has(node)));
  }

  body.append(...rowsUnder(root, 0));
  if (body.rows[0]) body.rows[0].tabIndex = 0;
  listenToRowKeys(body);
  body.addEventListener("click", ({ target }) => {
    const row = target instanceof Element && !target.closest("button") && target.closest("tr");
    if (row) toggle(row);
  });
  const headings = ["Function", "Share", "Total", "Self", ""].map((name, at) => element("th", at ? "" : "text", name));
  return {
    tools: profileTools(),
    contents: [element("table", "calls", element("thead", "", element("tr", "", ...headings)), body)],
  };
}
