// Pages that formats/tests/formats/html_samples.rs makes from known samples.

import assert from "node:assert/strict";

/** Each row of a table, without its last `drop` cells. */
const rows = (page, drop = 0) =>
  page.ask(
    (_, drop) =>
      [...document.querySelectorAll("tbody tr")].map(({ cells }) =>
        [...cells]
          .slice(0, cells.length - drop)
          .map((it) => it.textContent)
          .join("|"),
      ),
    drop,
  );

async function selectTime(page, fromMs, toMs) {
  const { y } = await page.locator("#axis").boundingBox();
  await page.drag([await page.xOf(fromMs * 1e6), y + 10], [await page.xOf(toMs * 1e6), y + 10]);
  // A pixel is about a millisecond.
  await page.ask(({ selectRange, state: { range } }) => {
    const round = (ns) => Math.round(ns / 1e7) * 1e7;
    selectRange({ start: round(range.start), end: round(range.end) });
  });
}

/** For 600 ms `main` runs `parse`, for 200 ms it sleeps in `nap`, and for 200 ms it runs `emit` and its `parse`. */
export async function callTree(page) {
  await page.tab("Call tree");
  const [main, parse, nap, emit] = ["main", "parse", "nap", "emit"].map((name) => `${name} (a.py:1)`);
  assert.deepEqual(await rows(page, 1), [
    "app|100%|800 ms|",
    `${main}|100%|800 ms|`,
    `${parse}|75%|600 ms|600 ms`,
    `${emit}|25%|200 ms|`,
  ]);
  await page.locator("tbody tr", { hasText: "emit" }).click();
  assert.equal((await rows(page, 1))[4], `${parse}|25%|200 ms|200 ms`);
  await page.click("text=Inverted");
  assert.deepEqual(await rows(page, 1), ["app|100%|800 ms|", `${parse}|100%|800 ms|800 ms`]);
  await page.click("text=Wall time");
  await page.click("text=By thread");
  await selectTime(page, 500, 900);
  assert.deepEqual(await rows(page, 2), ["app (pid 100)|100%|400 ms", `${parse}|50%|200 ms`, `${nap}|50%|200 ms`]);
  await page.tab("Python");
  assert.equal((await rows(page))[0], `${parse}|100.0|200 ms|200 ms|0 ns|200 ms|200 ms`);
}

export async function flameGraph(page) {
  await page.tab("Flame graph");
  const boxes = () =>
    page.ask(({ boxesOf, chosenTree }) =>
      boxesOf(chosenTree(), 100)
        .slice(3)
        .map((it) => `${it.node.callable.name} ${it.x}+${it.width}`),
    );
  assert.deepEqual(await boxes(), ["parse 0+75", "emit 75+25", "parse 75+25"]);
  const { x, y, width } = await page.locator("#flame").boundingBox();
  const emit = [x + 0.9 * width, y + 3.5 * 18];
  await page.mouse.move(...emit);
  assert.deepEqual(await page.facts("#tip"), { title: "emit", In: "a.py:1", Total: "200 ms, 25%" });
  await page.mouse.click(...emit);
  assert.deepEqual(await boxes(), ["emit 0+100", "parse 0+100"]);
  await page.click("text=Wall time");
  await selectTime(page, 300, 700);
  assert.deepEqual(await boxes(), ["parse 0+75", "nap 75+25"]);
}

/** `test_it` runs under 60 of the user's frames, and later under 60 of a library's. */
export async function deepStack(page) {
  await page.keyboard.type("/test_it");
  for (const depth of [31, 2]) {
    await page.keyboard.press("Enter");
    const selected = await page.ask(({ state }) => [state.selected.callable.name, state.selected.depth]);
    assert.deepEqual(selected, ["test_it", depth]);
    const [x, y] = await page.pointOf(({ state }) => state.selected);
    // The lower edge of the last lane is under the splitter.
    await page.mouse.move(x, y - 8);
    assert.equal((await page.facts("#tip")).title, "test_it");
  }
}

/** Of the same stacks, the one under a library is `test_it` alone. */
export async function ownCode(page) {
  await page.tab("Call tree");
  await page.click("text=Own code");
  const outermost = await page.ask(({ chosenTree }) =>
    [...chosenTree().children.get("app").children.values()].map(({ name, total }) => `${name} ${total / 1e6}`).sort(),
  );
  assert.deepEqual(outermost, ["caller0 (a.py:1) 600", "other (a.py:1) 100", "test_it (a.py:1) 300"]);
}

/** A million samples, of which three quarters are under `hot`. */
export async function manySamples(page) {
  assert.match(await page.text("#notices"), /about one sample of a thread in/);
  await page.tab("Flame graph");
  const [total, hot] = await page.ask(({ boxesOf, chosenTree }) => [
    chosenTree().total,
    boxesOf(chosenTree(), 100).find((it) => it.node.name === "hot").width,
  ]);
  assert.equal(total, 1e12);
  assert.ok(Math.abs(hot - 75) < 1, `${hot}`);
}
