// Pages of recordings that are out of the ordinary.

import assert from "node:assert/strict";

export async function deadlock(page) {
  assert.match(await page.text(".card:first-child"), /^deadlock2 threads wait for each other/);
  assert.deepEqual(await page.texts(".name .badge"), ["deadlock", "deadlock"]);
  for (const member of [0, 1]) {
    const wait = ({ causes }, member) => causes[0].threads[member].waits.find((it) => it.link === "never");
    assert.ok(await page.isRedAt(await page.pointOf(wait, member)));
  }
}

export async function windows(page) {
  const [from, to] = await page.ask(({ state }) =>
    [state.from, state.to].map((ns) => Math.round(ns / 1e6) - 7_200_000),
  );
  assert.deepEqual([from, to], [-2, 212]);
  assert.match(await page.text("#facts"), /^30.0 ms captured of 7200 s/);
  const [{ y, height }, shaded] = [await page.locator("#plot").boundingBox(), []];
  for (const ms of [-1, 5, 55, 105, 155, 205]) {
    const [, , , opacity] = await page.pixelsAt([await page.xOf(7.2e12 + ms * 1e6), y + height - 2]);
    if (opacity) shaded.push(ms);
  }
  assert.deepEqual(shaded, [-1, 55, 155]);
  await page.click("#fit");
  assert.ok((await page.ask(({ state }) => state.to - state.from)) > 7.2e12);
}

export async function hostile(page) {
  const name = String.raw`</script><script>alert(1)</script><!--<img src=x onerror=alert(2)>"/*scripts*/\n\x1b[2J\xff`;
  await page.click("#expand");
  await page.tab("Ranges");
  for (const place of ["h1", ".name.track", "#panel"]) assert.ok((await page.text(place)).includes(name), place);
  const kinds = await page.ask(
    ({ labels }, name) => labels.filter((it) => it.name === name).map((it) => it.kind),
    name,
  );
  assert.deepEqual(kinds.sort(), ["mark", "push/pop", "start/end"]);
  await page.hover(".name.finding");
  const tip = await page.text("#tip");
  assert.ok(tip.includes(name) && /Finding.*SIGKILL/.test(tip), tip);
  for (const tab of await page.texts("#tabs button")) await page.tab(tab);
  await page.tab((await page.texts("#tabs button")).at(-1));
  assert.match(await page.text(".name.chart"), /depth[^]*gpu\.heat/);
  assert.equal(await page.locator("script, img").count(), 3);
}

export async function summary(page) {
  assert.match(await page.text("#notices"), /^This page is a summary\..*It shows the longest [\d,]+ of 400,000 ranges/);
  await page.tab("Ranges");
  assert.match(await page.text("tbody"), /400,000/);
  assert.equal(await page.text(".name.left-out"), "events left out");
}

export async function empty(page) {
  assert.equal(await page.text("h1"), "An empty recording");
  assert.match(await page.text("#notices"), /cut short/);
  await page.click("#plot");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.type("w/x\n");
  assert.equal(await page.text("#matches"), "0 matches");
}

/** Every tab works, with and without a selected time. */
export async function everyTab(page) {
  await page.click("#expand");
  for (const hasRange of [false, true]) {
    await page.ask(
      ({ selectRange, about }, hasRange) => selectRange(hasRange ? { start: 0, end: about.to / 2 } : null),
      hasRange,
    );
    for (const tab of (await page.texts("#tabs button")).reverse()) {
      await page.ask(({ state }) => (state.tab = ""));
      await page.tab(tab);
      assert.doesNotMatch(await page.text("#panel"), /NaN|undefined|\[object/, tab);
    }
  }
}
