// The findings, by kind, with the rarest first.

import { data } from "#page/data.js";
import { button, element } from "#page/dom.js";
import { counted } from "#page/format.js";
import { FEW_PROCESSES, problemsOf, processes } from "#page/model/processes.js";
import { overlaps } from "#page/model/spans.js";
import { state } from "#page/state.js";
import { goTo } from "#page/timeline/navigate.js";

/** @import { View } from "#page/panel/tabs.js" */

const MAX_LISTED = 100;

/** @returns {View} */
export function findingsView() {
  const { range } = state;
  const all = processes.flatMap((process) => problemsOf(process).map((finding) => ({ process, finding })));
  const byCode = Map.groupBy(
    all.filter(({ process }) => !range || overlaps(process, range)),
    ({ finding }) => finding.code,
  );
  const contents = data.findings.flatMap(({ code, count: wholeCount }) => {
    const found = byCode.get(code);
    if (!found) return [];
    const count = range ? new Set(found.map(({ process }) => process)).size : wholeCount;
    const summary = element(
      "summary",
      "",
      element("strong", "", code),
      ` in ${counted(count, "process")}. `,
      element("span", "", found[0].finding.advice),
    );
    const lines = found.slice(0, MAX_LISTED).map(({ process, finding }) => {
      return element(
        "p",
        "",
        button("link", () => goTo(process), `${process.label} (pid ${process.pid})`),
        `: ${finding.headline}.`,
      );
    });
    const more = count > lines.length && element("p", "", `Search for ${code} to step through the rest.`);
    return [Object.assign(element("details", "kind", summary, ...lines, more), { open: count <= FEW_PROCESSES })];
  });
  return { tools: [], contents: contents.length ? contents : [element("p", "", "No process of that time has any.")] };
}
