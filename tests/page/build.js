// The page of the build in tests/e2e/page/mod.rs: 60 steps with long commands, one that is slow and one that fails, 20
// static programs, and one that is killed as the build ends.

import assert from "node:assert/strict";

export async function theLongStepShowsAtOnce(page) {
  assert.match(await page.text(".card:first-child"), /^\d+%sleep 2/);
  assert.match(await page.text(".name.culprit"), /^sleep 2\d+%/);
  assert.ok(await page.isRedAt(await page.pointOf(({ causes }) => causes[0].process)));
}

export async function onlyRowsOnScreenExist(page) {
  const count = () => page.ask(({ layout }) => layout.rows.filter((row) => row.type === "process").length);
  await page.click("#expand");
  assert.equal(await count(), await page.ask(({ about }) => about.processes));
  assert.ok((await page.texts(".name.process")).length < (await count()));
  await page.click("#collapse");
  assert.equal(await count(), 1);
}

export async function aFailedStepStandsOutAndSearchFindsIt(page) {
  assert.match(await page.text(".name.process:has(.failed)"), /^✗.*ls missing/m);
  await page.keyboard.type("/failed exit 2");
  await page.keyboard.press("Enter");
  assert.match((await page.facts()).title, /ls missing/);
}

export async function theTableOfProcessesSortsAndFilters(page) {
  await page.tab("Processes");
  assert.equal((await page.texts("tbody tr")).length, await page.ask(({ about }) => about.processes));
  assert.match(await page.text("tbody tr:first-child"), /failed: /);
  await page.getByRole("button", { name: "Wall Time" }).click();
  assert.match(await page.text("tbody tr:first-child"), /^make/);
  await page.getByRole("button", { name: "Process", exact: true }).click();
  await page.getByPlaceholder("Filter rows").pressSequentially("unit1");
  const names = await page.texts("tbody td:first-child");
  assert.deepEqual([names.length, ...names.slice(0, 2)], [11, "true … -c unit1.c", "true … -c unit10.c"]);
  await page.locator("tbody tr").nth(1).click();
  assert.match(await page.text(".name.selected"), /unit10\.c/);
}

export async function aLongCommandIsWholeAndCanBeSearched(page) {
  await page.keyboard.type("/-I/folder/99/include -c unit7.c");
  await page.keyboard.press("Enter");
  assert.match(await page.text("#panel code"), /^true -I\/folder\/1\/include .{1500,} -c unit7.c$/);
}

export async function findingsAreGroupedByKind(page) {
  assert.match(await page.text(".card.warning"), /^Findingskilledstatic-binary ×20$/);
  await page.click(".card.warning");
  const kinds = await page
    .locator(".kind")
    .evaluateAll((all) => all.map((it) => `${it.open} ${it.innerText.split(".")[0]}`));
  assert.deepEqual(kinds, ["true killed in 1 process", "false static-binary in 20 processes"]);
  assert.equal((await page.texts(".name.finding")).length, 1);
}

export async function aDeathIsWrittenAtTheEnd(page) {
  const places = await page.ask(({ processes, goTo, show, draw, xOf }) => {
    const [killed, { prototype }, places] = [
      processes.find((it) => it.status.includes("SIGKILL")),
      CanvasRenderingContext2D,
      [],
    ];
    goTo(killed);
    prototype.fillText = (words, x) => words.endsWith("SIGKILL") && places.push(xOf(killed.end) - x);
    // There is room before its start, and none after its end.
    show({ start: killed.start - (killed.end - killed.start), end: killed.end + 1e6 });
    draw();
    return places;
  });
  assert.ok(places.length === 1 && Math.abs(places[0]) < 120, `${places}`);
}
