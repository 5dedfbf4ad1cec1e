// Stretches of time, and lanes of them.

/** @type {(span: Span) => number} */
export const lengthOf = ({ start, end }) => end - start;

/** @type {(a: Span, b: Span) => boolean} */
export const overlaps = (a, b) => a.start <= b.end && a.end >= b.start;

/** @type {(a: Span, b: Span) => number} */
export const overlapOf = (a, b) => Math.max(Math.min(a.end, b.end) - Math.max(a.start, b.start), 0);

/**
 * The index of the first item for which `holds`, which then holds for all the rest.
 * @template T
 * @param {ArrayLike<T>} items
 * @param {(item: T) => boolean} holds
 */
export function firstWhere(items, holds) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * The items of a lane that overlap a span.
 * @template {Placed} T
 * @param {T[]} lane
 * @param {Span} span
 */
export function within(lane, { start, end }) {
  const [first, last] = [firstWhere(lane, (it) => it.reach >= start), firstWhere(lane, (it) => it.start > end)];
  return lane.slice(first, last).filter((item) => item.end >= start);
}

/**
 * Puts each item in the lane that `laneOf` gives, or else in the first that is free. Any that find none share the
 * last, in which an inner one follows the one around it.
 * @template {Placed & {depth: number}} T
 * @param {T[]} items
 * @param {number} maxLanes
 * @param {(item: T) => number} [laneOf]
 */
export function intoLanes(items, maxLanes, laneOf) {
  /** @type {T[][]} */
  const lanes = [];
  for (const item of items.toSorted((a, b) => a.start - b.start || b.end - a.end || a.depth - b.depth)) {
    const free = laneOf?.(item) ?? lanes.findIndex((lane) => lane[lane.length - 1].reach <= item.start);
    const lane = (lanes[Math.min(free < 0 ? lanes.length : free, maxLanes - 1)] ??= []);
    item.reach = Math.max(item.end, lane.at(-1)?.reach ?? 0);
    lane.push(item);
  }
  return lanes.filter(Boolean);
}
