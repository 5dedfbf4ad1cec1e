// The page of tests/programs/one_busy_worker.py, which has no annotations.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";

const busyPid = (file) => Number(fs.readFileSync(path.join(path.dirname(file), "busy.pid"), "utf8"));

export async function itOpensOnTheCauseWithEveryWorkerInView(page, file) {
  assert.match(await page.text(".card:first-child"), new RegExp(`^\\d+%work .* \\(pid ${busyPid(file)}\\)`));
  assert.match(await page.text(".name.process.culprit"), new RegExp(`%${busyPid(file)}$`));
  const bottom = await page.ask(({ scroller }) => scroller.getBoundingClientRect().bottom);
  const names = await page.locator(".name.process").all();
  assert.equal(names.length, 5);
  assert.ok((await names[4].boundingBox()).y + 24 <= bottom);
  assert.match(await page.text("#panel"), /waited for it in Pool.map/);
}

export async function aClickOnACauseShowsItsCulpritAndThePath(page) {
  await page.keyboard.press("Escape");
  await page.click("#collapse");
  await page.click(".card:first-child");
  assert.equal((await page.texts(".name.culprit")).length, 2, "its process and its thread");
  const work = ({ causes: [{ threads }], stackLanes }) =>
    stackLanes(threads[0])
      .flat()
      .filter((it) => it.callable.name === "work")
      .sort((a, b) => b.end - b.start - a.end + a.start)[0];
  assert.ok(await page.isRedAt(await page.pointOf(work)));
  const onPath = await page.ask(({ processes, rowFor, plot, xOf }) => {
    const { x, y } = plot.getBoundingClientRect();
    const longest = (process) => process.path.toSorted((a, b) => b.end - b.start - a.end + a.start)[0];
    const wide = processes.filter((it) => it.path.length && xOf(longest(it).end) - xOf(longest(it).start) > 6);
    return wide.map((it) => [x + xOf((longest(it).start + longest(it).end) / 2), y + rowFor(it).top + 5]);
  });
  assert.ok(onPath.length >= 2);
  for (const point of onPath) assert.ok(await page.isRedAt(point));
}

export async function aWaitSaysWhoEndedIt(page) {
  await page.click("#expand");
  const wait = ({ roots: [root] }) => root.threads.get(root.pid).waits[0];
  await page.mouse.click(...(await page.pointOf(wait)));
  const facts = await page.facts();
  assert.match(
    `${facts["Waited on"]}; ${facts["Ended by"]}; ${facts.Stack}`,
    /^a .*; Thread-\d.* of one_busy_worker.py; [^]*Pool.map/,
  );
  await page.click("#panel .link");
  assert.match(await page.text(".name.selected"), /^Thread-\d/);
}

export async function aThreadIsAStripUntilOpenedAndImportsAreFolded(page) {
  await page.click("#collapse");
  await page.click(".name.process");
  assert.deepEqual(
    [(await page.texts(".name.stack")).length, await page.text(".name.more-threads")],
    [0, "3 idle threads"],
  );
  await page.click(".name.thread");
  const names = await page.ask(({ roots: [root], stackLanes }) =>
    stackLanes(root.threads.get(root.pid)).map((lane) => lane.map((it) => `${it.callable.name} ${it.callable.place}`)),
  );
  assert.equal((await page.texts(".name.stack")).length, 1);
  assert.ok(names.length <= 8 && !names.flat().join().includes("_bootstrap"), `${names.join("\n")}`);
  assert.match(names.flat().join(), /import multiprocessing|finding and loading/);
}

export async function aFrameHasItsRunningTimeAndNoPayload(page) {
  await page.keyboard.type("/work (");
  await page.keyboard.press("Enter");
  const { title, Running, End, Payload } = await page.facts();
  assert.deepEqual([title, Payload], ["work", undefined]);
  assert.match(`${Running} ${End}`, /^[\d.]+ m?s [\d.]+ m?s$/);
}
