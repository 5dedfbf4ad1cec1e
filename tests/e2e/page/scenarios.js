// Usage: node scenarios.js SCENARIO PAGE.html
// Every scenario also fails on a script error, a dialog or a request.

"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { withPage } = require("../../support/browser.js");

const text = async (page, selector) => (await page.texts(selector)).join("\n");
const span = (page) => page.ask(() => view.to - view.from);

/** Where the middle of the culprit's longest range with this name is on screen. */
const placeOfRange = (page, name) =>
  page.ask((name) => {
    const event = labels.flatMap((it) => it.events).find((it) => it.label.name === name && it.process === culprit);
    const { top } = layout.rows.find((row) => row.track === event.track);
    const { x, y } = plot.getBoundingClientRect();
    return {
      x: x + xOf((event.start + event.end) / 2),
      y: y + top - scroller.scrollTop + event.depth * HEIGHT.lane + 17,
    };
  }, name);

const isRedAt = (page, point) =>
  page.ask((point) => {
    const { x, y } = plot.getBoundingClientRect();
    const [red, green, blue] = plot.getContext("2d").getImageData(point.x - x, point.y - y, 1, 1).data;
    return red > 200 && green < 130 && blue < 130;
  }, point);

const SCENARIOS = {
  async windows(page) {
    const [from, to] = await page.ask(() => [view.from, view.to].map((ns) => Math.round(ns / 1e6) - 7_200_000));
    assert.deepEqual([from, to], [-2, 212]);
    assert.match(await text(page, "#facts"), /^30.0 ms captured of 7200 s/);
    const shaded = await page.ask(() => {
      const { data } = plot.getContext("2d").getImageData(0, plot.height - 2, plot.width, 1);
      return [-1, 5, 55, 105, 155, 205].filter((ms) => data[4 * Math.round(xOf(7.2e12 + ms * 1e6)) + 3] > 0);
    });
    assert.deepEqual(shaded, [-1, 55, 155]);
    await page.ask(() => byId("fit").click());
    assert.ok((await span(page)) > 7.2e12);
  },

  async pool(page, file) {
    assert.match(await text(page, ".card:first-child"), /^Straggler\[rank 2\] .*load takes [\d.]+ m?s/);
    assert.match(await text(page, ".name.culprit"), /^\[rank 2\] /);
    const load = await placeOfRange(page, "load");
    assert.ok(await isRedAt(page, load));

    await page.mouse("mouseMoved", load);
    assert.match(await text(page, "#tip"), /^loadDuration\d.*Process\[rank 2\]/);
    await page.mouse("mouseMoved", await placeOfRange(page, "batch"));
    assert.match(await text(page, "#tip"), /^batchDuration.*Payload\d+/);
    await page.mouse("mouseMoved", await page.middleOf(".name.culprit"));
    assert.match(await text(page, "#tip"), /by fork from \d+.*exit 0/);

    const all = await span(page);
    await page.mouse("mouseWheel", load, { deltaX: 0, deltaY: -150 });
    while ((await span(page)) === all);
    assert.ok((await span(page)) < all * 0.7);
    assert.ok(Math.abs((await placeOfRange(page, "load")).x - load.x) < 2, "what is under the pointer stays there");
    await page.drag(load, { ...load, x: load.x + 60 });
    assert.ok(Math.abs((await placeOfRange(page, "load")).x - load.x - 60) < 2, "it follows a drag");
    await page.press("0");
    assert.equal(await span(page), all);
    await page.press("w");
    assert.ok((await span(page)) < all);
    await page.press("s", "s");
    await page.drag(load, load);
    assert.match(await text(page, "#panel"), /^loadDuration/);
    await page.drag(load, load, 2);
    assert.ok((await span(page)) < all / 1.5);

    await page.click("#collapse");
    await page.click(".name.process");
    assert.ok((await page.texts(".name")).length > 1);
    await page.click(".name.process");
    assert.equal((await page.texts(".name")).length, 1);
    await page.press("/", ..."COMPUTE");
    assert.equal(await text(page, "#matches"), "8 matches");
    await page.press("Enter", "Enter");
    assert.equal(await text(page, "#matches"), "2 of 8");
    assert.equal((await page.texts(".name.process")).length, 5);
    await page.press("Escape");
    assert.equal(await text(page, "#matches"), "");

    await page.click("#tabs button", "Stragglers");
    await page.click("tbody tr", ":load");
    const selected = await page.ask(() => [view.selected.label.name, view.selected.process.label.slice(0, 8)]);
    assert.deepEqual(selected, ["load", "[rank 2]"]);

    await page.open(file, { scheme: "dark" });
    assert.equal(await page.ask(() => getComputedStyle(document.body).backgroundColor), "rgb(20, 23, 29)");
    assert.ok(await isRedAt(page, await placeOfRange(page, "load")));
  },

  async busy(page) {
    const pid = fs.readFileSync("busy.pid", "utf8").trim();
    assert.match(await text(page, ".card"), new RegExp(`^Critical pathwork .* \\(pid ${pid}\\)`));
    assert.match(await text(page, ".name.culprit"), new RegExp(`%${pid}$`));
  },

  async build(page) {
    assert.match(await text(page, ".card"), /^Critical pathsleep 2/);
    assert.match(await text(page, ".name.culprit"), /^sleep 2\d+%/);
    const { x } = await page.middleOf("#plot");
    assert.ok(await isRedAt(page, { x, y: (await page.middleOf(".name.culprit")).y + 7 }));
    const rows = () => page.ask(() => layout.rows.filter((row) => row.type === "process").length);
    assert.equal(await rows(), 13);
    await page.click("#expand");
    assert.equal(await rows(), await page.ask(() => about.processes));
    assert.ok((await page.texts(".name.process")).length < (await rows()), "only rows on screen exist");
    await page.click("#collapse");
    assert.equal(await rows(), 1);
    await page.click("tbody tr", "sleep 2");
    assert.match(await text(page, ".name.selected"), /^sleep 2/);
  },

  async hostile(page) {
    const name = String.raw`</script><script>alert(1)</script><!--<img src=x onerror=alert(2)>"/*scripts*/\n\x1b[2J\xff`;
    await page.click("#expand");
    for (const place of ["h1", ".name.track", "#panel"]) {
      assert.ok((await text(page, place)).includes(name), place);
    }
    const kinds = await page.ask((name) => labels.filter((it) => it.name === name).map((it) => it.kind), name);
    assert.deepEqual(kinds.sort(), ["mark", "push/pop", "start/end"]);
    assert.match(await text(page, ".name.chart"), /depth[^]*gpu\.heat/);

    assert.match(await text(page, ".name.process:has(+ .name.finding)"), /^every_shape/);
    await page.mouse("mouseMoved", await page.middleOf(".name.finding"));
    const tip = await text(page, "#tip");
    assert.ok(tip.includes(name) && /Finding.*SIGKILL/.test(tip), tip);
    for (const tab of (await page.texts("#tabs button")).reverse()) await page.click("#tabs button", tab);
    assert.equal(await page.ask(() => document.querySelectorAll("script, img").length), 2);
  },

  async summary(page) {
    assert.match(
      await text(page, "#notices"),
      /^This page is a summary\. It shows the longest [\d,]+ of 400,000 ranges/,
    );
    assert.match(await text(page, "tbody"), /400,000/);
    assert.equal(await text(page, ".name.rest"), "events left out");
  },

  async empty(page) {
    assert.equal(await text(page, "h1"), "An empty recording");
    assert.match(await text(page, "#notices"), /cut short/);
    await page.click("#plot");
    await page.press("w", "/", "x", "Enter");
    assert.equal(await text(page, "#matches"), "0 matches");
  },
};

const [scenario, file] = process.argv.slice(2);
withPage(async (page) => {
  await page.open(file);
  await SCENARIOS[scenario](page, file);
});
