// The choices that the flame graph and the call tree share, and the tree that they lead to.

import { button, element } from "#page/dom.js";
import { ALL_TIME, callTree } from "#page/model/profile.js";
import { changed, state } from "#page/state.js";

/**
 * Buttons of which one is pressed.
 * @template {"measure" | "grouping" | "isInverted" | "isOwnCode"} Option
 * @param {Option} option
 * @param {[words: string, value: (typeof state)[Option]][]} choices
 */
function choice(option, choices) {
  const buttons = choices.map(([words, value]) => {
    const made = button(
      "",
      () => {
        state[option] = value;
        state.zoomedTo = [];
        changed("options");
      },
      words,
    );
    made.dataset.focus = words;
    made.ariaPressed = `${state[option] === value}`;
    return made;
  });
  return Object.assign(element("span", "choice", ...buttons), { role: "group" });
}

export const profileTools = () => [
  choice("measure", [
    ["CPU time", "cpu"],
    ["Wall time", "wall"],
  ]),
  choice("isInverted", [
    ["Top-down", false],
    ["Inverted", true],
  ]),
  choice("isOwnCode", [
    ["All frames", false],
    ["Own code", true],
  ]),
  choice("grouping", [
    ["By program", "program"],
    ["By process", "process"],
    ["By thread", "thread"],
  ]),
];

/** @type {{choices: string, root: CallNode} | undefined} */
let last;

/** The tree for the selected time and the present choices. */
export function chosenTree() {
  const choices = JSON.stringify([state.range, state.measure, state.grouping, state.isInverted, state.isOwnCode]);
  if (last?.choices !== choices) last = { choices, root: callTree(state.range ?? ALL_TIME, state) };
  return last.root;
}
