// The page of tests/programs/one_slow_worker.py.

import assert from "node:assert/strict";

/** The slow worker's first range of this name. */
const range = ({ events, straggler }, name) =>
  events
    .filter((it) => it.label.name === name && it.process === straggler.process)
    .sort((a, b) => a.start - b.start)[0];
const span = (page) => page.ask(({ state }) => state.to - state.from);

export async function theStragglerIsRedInLightAndDark(page) {
  assert.match(await page.text(".card"), /^Straggler\[rank 2\] .*load takes [\d.]+ m?s/m);
  for (const [colorScheme, paper] of [
    ["light", "rgb(255, 255, 255)"],
    ["dark", "rgb(20, 23, 29)"],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.open();
    assert.equal(await page.ask(() => getComputedStyle(document.body).backgroundColor), paper);
    assert.ok(await page.isRedAt(await page.pointOf(range, "load")));
  }
}

export async function anEventHasItsEndAndATableNoStrayColon(page) {
  await page.mouse.move(...(await page.pointOf(range, "batch")));
  const { title, Start, End, Payload, Process } = await page.facts("#tip");
  assert.deepEqual([title, Payload, Process.slice(0, 8)], ["batch", "0", "[rank 2]"]);
  assert.ok(Start && End && Start !== End);
  await page.tab("Ranges");
  assert.deepEqual((await page.texts("tbody td:first-child")).sort(), ["batch", "compute", "load"]);
}

export async function theWheelAndKeysZoomAndPan(page) {
  const [all, load] = [await span(page), await page.pointOf(range, "load")];
  await page.mouse.move(...load);
  await page.mouse.wheel(0, -150);
  while ((await span(page)) === all);
  assert.ok(Math.abs((await page.pointOf(range, "load"))[0] - load[0]) < 2, "what is under the pointer stays there");
  await page.keyboard.down("Alt");
  await page.drag(load, [load[0] + 40, load[1]]);
  await page.keyboard.up("Alt");
  assert.ok(Math.abs((await page.pointOf(range, "load"))[0] - load[0] - 40) < 2, "it follows a drag with Alt");
  await page.keyboard.press("0");
  assert.equal(await span(page), all);
  await page.mouse.dblclick(...load);
  assert.ok((await span(page)) < all / 1.5);
}

export async function twoFingersZoom(page) {
  const [all, [x, y]] = [await span(page), await page.pointOf(range, "load")];
  const session = await page.context().newCDPSession(page);
  const touch = (type, gap) => {
    const touchPoints = gap ? [-gap, gap].map((offset, id) => ({ x: x + offset, y, id })) : [];
    return session.send("Input.dispatchTouchEvent", { type, touchPoints });
  };
  for (const [type, gap] of [["touchStart", 20], ["touchMove", 40], ["touchMove", 60], ["touchEnd"]])
    await touch(type, gap);
  assert.equal(Math.round(all / (await span(page))), 3);
  assert.equal(await page.ask(({ state }) => state.range), null);
}

export async function tablesFollowADraggedTime(page) {
  const [x, y] = await page.pointOf(range, "load");
  await page.tab("Ranges");
  const counts = async () => {
    const [names, instances] = [await page.texts("tbody td:first-child"), await page.texts("tbody td:nth-child(4)")];
    return Object.fromEntries(names.map((name, at) => [name, instances[at]]));
  };
  assert.equal((await counts()).load, "8");
  const { start, end } = await page.ask(({ timeAt, plot }, x) => {
    const left = x - plot.getBoundingClientRect().x;
    return { start: timeAt(left), end: timeAt(left + 20) };
  }, x);
  await page.drag([x, y], [x + 20, y]);
  const length = Number((await page.text(".chip")).match(/^Selected: ([\d.]+) ms/)[1]);
  assert.ok(Math.abs(length - (end - start) / 1e6) < 5, `${length}`);
  const expected = await page.ask(
    ({ events, state: { range } }) =>
      events.filter((it) => it.label.name === "load" && it.start <= range.end && it.end >= range.start).length,
  );
  assert.ok(expected >= 1 && expected < 8);
  assert.equal((await counts()).load, `${expected}`);
  for (const tab of await page.texts("#tabs button")) await page.tab(tab);
  await page.tab("Stragglers");
  assert.match(await page.text("#toolbar"), /for the whole recording/);
  await page.tab("Ranges");
  await page.click(".chip");
  assert.equal((await counts()).load, "8");
}

export async function shiftClickMeasuresBetweenTwoEvents(page) {
  const last = ({ events, straggler }) =>
    events
      .filter((it) => it.label.name === "compute" && it.process === straggler.process)
      .sort((a, b) => b.start - a.start)[0];
  await page.mouse.click(...(await page.pointOf(range, "load")));
  await page.keyboard.down("Shift");
  await page.mouse.click(...(await page.pointOf(last)));
  await page.keyboard.up("Shift");
  const [measured, start, end] = await Promise.all([
    page.ask(({ state }) => state.range),
    page.ask(({ state }) => state.selected.end),
    page.ask(({ events, straggler }) =>
      Math.max(
        ...events.filter((it) => it.process === straggler.process && it.label.name === "compute").map((it) => it.start),
      ),
    ),
  ]);
  assert.deepEqual(measured, { start, end });
  assert.match(await page.text("#panel"), /The selected timeDuration\d/);
}

export async function theSelectionTabFollowsASearch(page) {
  await page.mouse.click(...(await page.pointOf(range, "load")));
  assert.equal((await page.facts()).title, "load");
  await page.keyboard.type("/COMPUTE");
  assert.equal(await page.text("#matches"), "8 matches");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  assert.deepEqual([await page.text("#matches"), (await page.facts()).title], ["2 of 8", "compute"]);
  await page.keyboard.press("Escape");
  assert.equal(await page.text("#matches"), "");
}

export async function oneTabLeadsFromASearchToItsMatch(page) {
  await page.keyboard.type("/compute");
  await page.keyboard.press("Tab");
  const focus = () => [
    document.activeElement.id,
    getComputedStyle(document.querySelector("main"), "::after").borderTopWidth,
  ];
  assert.deepEqual(await page.ask(focus), ["scroller", "2px"]);
  await page.keyboard.press("n");
  assert.deepEqual([await page.text("#matches"), (await page.facts()).title], ["2 of 8", "compute"]);
  await page.keyboard.press("ArrowUp");
  await page.keyboard.press("Enter");
  assert.equal(
    await page.ask(({ state }) => state.selected.type === "thread" && state.open.has(state.selected.key)),
    true,
  );
}

export async function tableRowsTakeOnlyTheirOwnKeys(page) {
  await page.tab("Stragglers");
  await page.ask(() => addEventListener("keydown", (event) => (window.cancelled = event.defaultPrevented)));
  await page.locator("tbody tr", { hasText: "load" }).focus();
  await page.keyboard.press("Control+c");
  assert.equal(await page.ask(() => window.cancelled), false);
  await page.keyboard.press("Enter");
  const selected = await page.ask(({ state }) => [state.selected.label.name, state.selected.process.label.slice(0, 8)]);
  assert.deepEqual(selected, ["load", "[rank 2]"]);
  await page.keyboard.press("Shift+Tab");
  assert.equal(await page.ask(() => document.activeElement.closest("tbody")), null);
}

export async function theUrlHasTheView(page) {
  const [x, y] = await page.pointOf(range, "load");
  await page.mouse.click(x, y);
  await page.drag([x, y], [x + 50, y]);
  await page.keyboard.type("w/load");
  await page.click("#collapse");
  await page.click(".name.process");
  await page.tab("Call tree");
  await page.click("text=Wall time");
  await page.waitForURL(/measure=wall/);
  const describe = async () => ({
    state: await page.ask(({ state }) => ({
      ...state,
      from: Math.round(state.from),
      to: Math.round(state.to),
      selected: state.selected.key,
      open: [...state.open],
    })),
    texts: await page.texts("#names, #panel, #toolbar, #matches"),
  });
  const before = await describe();
  await page.open(new URL(page.url()).hash);
  assert.deepEqual(await describe(), before);
  await page.open("#view=x&selected=f9.9.9&open=%00&tab=none&range=5_1&scroll=a");
  assert.deepEqual(await page.texts(".name .text"), ["one_slow_worker.py"]);
}

export async function aNarrowWindowKeepsTheNamesOfTables(page) {
  await page.setViewportSize({ width: 600, height: 800 });
  await page.tab("Ranges");
  for (const scrollLeft of [0, 1000]) {
    await page.locator("#panel").evaluate((panel, scrollLeft) => (panel.scrollLeft = scrollLeft), scrollLeft);
    const { x, width } = await page.locator("tbody td", { hasText: "compute" }).boundingBox();
    assert.ok(x >= 0 && width > 50 && x + width < 600, `${x} ${width}`);
  }
  assert.equal(await page.ask(() => document.documentElement.scrollWidth), 600);
}
