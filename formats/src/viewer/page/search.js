// Finding processes, events and functions by name.

import { byId } from "#page/dom.js";
import { counted, grouped } from "#page/format.js";
import { labels, qualifiedName } from "#page/model/events.js";
import { problemsOf, processes } from "#page/model/processes.js";
import { lengthOf, overlaps, within } from "#page/model/spans.js";
import { callables, fullName, stackLanes, stacksWith } from "#page/model/stacks.js";
import { threads } from "#page/model/threads.js";
import { changed, state } from "#page/state.js";
import { goTo, inspect } from "#page/timeline/navigate.js";
import { scroller } from "#page/timeline/view.js";

const field = /** @type {HTMLInputElement} */ (byId("search"));

/** What the query has found. All else is dimmed. */
export const matches = {
  isActive: false,
  /** @type {Set<Process>} */
  processes: new Set(),
  /** @type {Set<Label>} */
  labels: new Set(),
  /** @type {Set<Callable>} */
  callables: new Set(),
  /** Those with a function that matches. @type {Set<Thread>} */
  threads: new Set(),
  /** The processes with any match in or under them. @type {Set<Process>} */
  holders: new Set(),
};

/** @typedef {Span & {type: "stretch", thread: Thread, process: Process}} Stretch Samples in a row that match. */

/** The longest first. @type {(Process | TimelineEvent | Stretch)[]} */
let found = [];
let position = -1;

/** The words by which a process is found, in lower case. @type {Map<Process, string>} */
const wordsOf = new Map();

/** @param {Process} process */
function searchable(process) {
  let words = wordsOf.get(process);
  if (words === undefined) {
    const { label, status, failed, execs } = process;
    const commands = execs.map((it) => it.command);
    const codes = problemsOf(process).map((it) => it.code);
    words = [label, failed && `failed ${status}`, ...commands, ...codes].filter(Boolean).join("\n").toLowerCase();
    wordsOf.set(process, words);
  }
  return words;
}

function stretchesOfMatches() {
  const has = stacksWith((callable) => matches.callables.has(callable));
  /** @type {Stretch[]} */
  const stretches = [];
  for (const thread of matches.callables.size ? threads : []) {
    const { starts, reaches, stacks } = thread.samples;
    stacks.forEach((stack, at) => {
      if (!has[stack]) return;
      if (at > 0 && has[stacks[at - 1]]) stretches[stretches.length - 1].end = reaches[at];
      else stretches.push({ type: "stretch", thread, process: thread.process, start: starts[at], end: reaches[at] });
    });
  }
  return stretches;
}

/**
 * With `isWhole`, the query is a whole name from a table, which may have been cut.
 * @param {string} query
 */
export function setQuery(query, isWhole = false) {
  const wanted = query.trim().toLowerCase().replace(/…$/, "");
  const isCut = query.endsWith("…");
  /** @param {string} words */
  const has = (words) => wanted !== "" && (isWhole && !isCut ? words === query : words.toLowerCase().includes(wanted));
  state.query = field.value = query;
  matches.isActive = wanted !== "";
  matches.processes = new Set(processes.filter((it) => !isWhole && (`${it.pid}` === wanted || has(searchable(it)))));
  matches.labels = new Set(labels.filter((label) => has(qualifiedName(label)) || has(label.name)));
  matches.callables = new Set(callables.filter((it) => it.kind !== "folded" && has(fullName(it))));
  const stretches = stretchesOfMatches();
  matches.threads = new Set(stretches.map(({ thread }) => thread));
  const events = [...matches.labels].flatMap((label) => label.events);
  found = [...matches.processes, ...events, ...stretches].sort((a, b) => lengthOf(b) - lengthOf(a));
  matches.holders = new Set(found.map((it) => (it.type === "process" ? it : it.process)));
  // The loop visits what it adds too, and so reaches every ancestor.
  for (const { parent } of matches.holders) if (parent) matches.holders.add(parent);
  position = -1;
  byId("matches").textContent = matches.isActive ? counted(found.length, "match") : "";
  changed("search");
}

/**
 * The frame that matches, or if that is folded the innermost one that is drawn.
 * @param {Stretch} stretch
 */
function frameOf(stretch) {
  const inside = { start: stretch.start + 1, end: stretch.end - 1 };
  const frames = stackLanes(stretch.thread).flatMap((lane) => within(lane, inside));
  const matching = frames.filter((frame) => matches.callables.has(frame.callable));
  return matching.sort((a, b) => lengthOf(b) - lengthOf(a)).at(0) ?? frames.at(-1) ?? stretch.thread;
}

/** @param {number} index */
function goToIndex(index) {
  position = (index + found.length) % found.length;
  byId("matches").textContent = `${grouped(position + 1)} of ${grouped(found.length)}`;
  const match = found[position];
  goTo(match.type === "stretch" ? frameOf(match) : match);
}

/** @param {1 | -1} step */
export function goToMatch(step) {
  if (!found.length) return;
  goToIndex(step > 0 ? position + 1 : Math.max(position, 0) - 1);
  inspect(state.selected);
}

/**
 * Goes to the longest event or frame with this name, in the selected stretch of time and in `process` if possible.
 * @param {string} name
 * @param {Process} [process]
 */
export function findByName(name, process) {
  setQuery(name, true);
  const { range } = state;
  const index = found.findIndex(
    (it) => it.type !== "process" && (!process || it.process === process) && (!range || overlaps(it, range)),
  );
  if (index >= 0) goToIndex(index);
  else if (process) goTo(process);
}

export function listenToSearch() {
  field.addEventListener("input", () => setQuery(field.value));
  field.addEventListener("keydown", (event) => {
    const leadsToMatch = found.length > 0 && ((event.key === "Tab" && !event.shiftKey) || event.key === "ArrowDown");
    if (event.key === "Enter") goToMatch(event.shiftKey ? -1 : 1);
    else if (event.key === "Escape") setQuery("");
    else if (!leadsToMatch) return;
    else if (position < 0) goToMatch(1);
    event.preventDefault();
    if (event.key !== "Enter") scroller.focus();
  });
}
