// Keeps the state in the URL's fragment, so that a reload or a colleague gets the same view.

import { thingWithKey } from "#page/model/things.js";
import { setQuery } from "#page/search.js";
import { changed, onChange, state } from "#page/state.js";
import { captured, scroller, show } from "#page/timeline/view.js";

/** Browsers refuse to change the URL a hundred times a second. */
const SAVE_DELAY_MS = 150;

/** @param {Span} span */
const spanToText = ({ start, end }) => `${Math.round(start)}_${Math.round(end)}`;

/** @param {string | null} text */
function spanFromText(text) {
  const [start, end] = (text ?? "").split("_").map(Number);
  return Number.isFinite(start) && Number.isFinite(end) && start < end ? { start, end } : null;
}

function fragment() {
  const values = {
    view: spanToText({ start: state.from, end: state.to }),
    scroll: Math.round(scroller.scrollTop),
    open: [...state.open].join("_"),
    all: state.isAllOpen,
    selected: state.selected?.key,
    range: state.range && spanToText(state.range),
    search: state.query,
    tab: state.tab,
    filter: state.filter,
    sort: state.sort,
    measure: state.measure === "wall" && "wall",
    by: state.grouping !== "program" && state.grouping,
    inverted: state.isInverted,
    own: state.isOwnCode,
    zoom: state.zoomedTo.join("\n"),
  };
  return new URLSearchParams(Object.entries(values).flatMap(([name, value]) => (value ? [[name, `${value}`]] : [])));
}

/** Returns whether the URL has a view. Anything in it that makes no sense is ignored. */
export function restoreFromUrl() {
  const values = new URLSearchParams(location.hash.slice(1));
  if (!values.has("view")) return false;
  const [text, by] = [(/** @type {string} */ name) => values.get(name) ?? "", values.get("by")];
  state.open = new Set(text("open").split("_").filter(Boolean));
  state.isAllOpen = values.has("all");
  state.selected = thingWithKey(text("selected"));
  state.range = spanFromText(values.get("range"));
  [state.tab, state.filter, state.sort] = ["tab", "filter", "sort"].map(text);
  state.measure = text("measure") === "wall" ? "wall" : "cpu";
  state.grouping = by === "process" || by === "thread" ? by : "program";
  state.isInverted = values.has("inverted");
  state.isOwnCode = values.has("own");
  state.zoomedTo = text("zoom").split("\n").filter(Boolean);
  setQuery(text("search"));
  show(spanFromText(values.get("view")) ?? captured);
  changed("rows", "selection", "range", "tab");
  scroller.scrollTop = Number(text("scroll"));
  return true;
}

export function keepUrl() {
  let timer = 0;
  onChange(["view", "rows", "selection", "range", "search", "tab", "options"], () => {
    clearTimeout(timer);
    timer = setTimeout(() => history.replaceState(null, "", `#${fragment()}`), SAVE_DELAY_MS);
  });
  addEventListener("hashchange", restoreFromUrl);
}
