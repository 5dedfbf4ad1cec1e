// What the reader has chosen, all of which is in the URL, and the means to hear of changes to it.

export const state = {
  /** The stretch of time on screen. */
  from: 0,
  to: 1,
  /** @type {Thing | null} */
  selected: null,
  /**
   * The stretch of time that the tables are about.
   * @type {Span | null}
   */
  range: null,
  /**
   * The keys of the rows that are open. After "Expand all", those of processes and groups mean the opposite.
   * @type {Set<string>}
   */
  open: new Set(),
  isAllOpen: false,
  query: "",
  /** Empty while the panel is closed. */
  tab: "",
  filter: "",
  /** A heading, after a minus sign for descending order. */
  sort: "",
  /** @type {"cpu" | "wall"} */
  measure: "cpu",
  /** @type {"program" | "process" | "thread"} */
  grouping: "program",
  isInverted: false,
  isOwnCode: false,
  /**
   * The names of the nodes down to the one that fills the flame graph.
   * @type {string[]}
   */
  zoomedTo: [],
};

/** @typedef {"view" | "rows" | "selection" | "range" | "search" | "tab" | "options"} Topic */

/** @type {{topics: Topic[], listener: () => void}[]} */
const listeners = [];

/**
 * @param {Topic[]} topics
 * @param {() => void} listener
 */
export function onChange(topics, listener) {
  listeners.push({ topics, listener });
}

/** @param {Topic[]} changes */
export function changed(...changes) {
  for (const { topics, listener } of listeners) if (changes.some((it) => topics.includes(it))) listener();
}
