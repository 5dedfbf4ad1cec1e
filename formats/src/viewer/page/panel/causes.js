// Every cause that `why` has found, with its evidence.

import { button, element } from "#page/dom.js";
import { duration, percent } from "#page/format.js";
import { causes, unexplained } from "#page/model/causes.js";
import { state } from "#page/state.js";
import { goTo } from "#page/timeline/navigate.js";

/** @import { View } from "#page/panel/tabs.js" */

/** @param {Cause} cause */
function entryOf(cause) {
  const [share, time] = cause.time ? [percent(cause.share), duration(cause.time)] : [cause.kind, ""];
  const heading = button(
    "",
    () => goTo(cause),
    element("em", "", share),
    element("span", "time", time),
    cause.headline,
  );
  heading.dataset.focus = cause.key;
  heading.ariaPressed = `${cause === state.selected}`;
  const lines =
    cause === (state.selected?.type === "cause" ? state.selected : causes[0])
      ? [...cause.details, `→ ${cause.advice}.`]
      : [];
  return element("li", "", heading, ...lines.map((line) => element("p", "", line)));
}

/** @returns {View} */
export function causesView() {
  const rest =
    unexplained >= 0.02 && element("p", "", `The recording does not explain ${percent(unexplained)} of the wall time.`);
  const tools = state.range ? [element("span", "warning", "These are the causes of the whole recording.")] : [];
  return { tools, contents: [element("ol", "causes", ...causes.map(entryOf)), ...(rest ? [rest] : [])] };
}
