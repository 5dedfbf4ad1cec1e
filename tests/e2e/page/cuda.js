// Usage: node cuda.js SCENARIO PAGE.html
// formats/tests/formats/html_cuda.rs makes the pages.

"use strict";

const assert = require("node:assert/strict");
const { withPage } = require("../../support/browser.js");

const text = async (page, selector) => (await page.texts(selector)).join("\n");

/** RGBA, down from a point of the plot. Chromium complains if the plot itself is read twice, so this reads a copy. */
const pixelsAt = (page, ...column) =>
  page.ask(
    (x, y, height) => {
      const copy = new OffscreenCanvas(plot.width, plot.height).getContext("2d", { willReadFrequently: true });
      copy.drawImage(plot, 0, 0);
      return [...copy.getImageData(x, y, 1, height).data];
    },
    ...column,
  );

/** Zooms to the first event whose name starts so, hovers over it, and gives its lane, its colour and the tip. */
async function inspect(page, name) {
  await page.ask((name) => {
    const { events } = labels.find((label) => label.name.startsWith(name));
    const [first] = events.toSorted((a, b) => a.start - b.start || a.process.id - b.process.id);
    goTo(first);
    fit(first, 1);
  }, name);
  const { x, y, point, lane } = await page.ask(() => {
    const { track, start, end } = view.selected;
    const lane = track.lanes.findIndex((lane) => lane.includes(view.selected));
    const { top } = layout.rows.find((row) => row.track === track);
    const [x, y] = [xOf((start + end) / 2), top - scroller.scrollTop + lane * HEIGHT.lane + 4];
    const corner = plot.getBoundingClientRect();
    return { x, y, point: { x: corner.x + x, y: corner.y + y }, lane };
  });
  const color = (await pixelsAt(page, x, y, 1)).join();
  await page.mouse("mouseMoved", point);
  return { lane, color, tip: (await page.texts("#tip strong, #tip dt, #tip dd")).join("|") };
}

/** How many pixels high the strip under a process's bar is at each of these times. */
async function stripOf(page, pid, ...milliseconds) {
  const columnAt = (pid, time) => {
    const { top } = layout.rows.find((row) => row.process.pid === pid);
    return [xOf(time * 1e6), top - scroller.scrollTop + HEIGHT.process - 2, HEIGHT.busy];
  };
  const heights = milliseconds.map(async (time) => {
    const pixels = await pixelsAt(page, ...(await page.ask(columnAt, pid, time)));
    return pixels.filter((red, at) => at % 4 === 0 && red < 150 && pixels[at + 2] > 200).length;
  });
  return Promise.all(heights);
}

const SCENARIOS = {
  async workers(page) {
    assert.match(await text(page, "#cards"), /^GPU busy43% to 82% in 4 processesLeast in PID 103/);
    assert.equal((await page.texts(".name.process")).length, 5);
    assert.match(await text(page, ".name.process:has(+ .name.track)"), /--rank=2/, "the least busy one is open");
    const gpu = "GPU-a0a0a0a0 (NVIDIA H100 80GB HBM3)";
    const rows = (await page.texts(".name.track")).slice(0, 3);
    assert.deepEqual(rows, ["python 101CUDA calls", `${gpu}stream 7`, `${gpu}stream 20`]);
    await page.mouse("mouseMoved", await page.middleOf(".name.track", "stream 20"));
    assert.match(await text(page, "#tip"), /UUIDGPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0Stream20/);

    await page.click("#collapse");
    assert.deepEqual(await stripOf(page, 100, 10, 23, 32, 38), [0, 8, 6, 0], "it has its workers' mean");
    await page.click(".name.process");
    assert.deepEqual(await stripOf(page, 101, 10, 23, 32, 38), [0, 8, 8, 0]);
    assert.deepEqual(await stripOf(page, 103, 10, 23, 32, 38), [0, 8, 0, 0]);

    const gemm = await inspect(page, "sm90");
    assert.match(gemm.tip, /Grid\|4 × 3 × 2\|Block\|32 × 2 × 1\|Registers\|16 .*256 B static, 512 B dynamic/);
    assert.match(gemm.tip, /Launched by\|cudaLaunchKernel in python 101, 200 µs earlier/);
    const copy = await inspect(page, "[CUDA memcpy");
    assert.match(copy.tip, /Size\|24.0 MB\|Throughput\|24.0 GB\/s\|Memory\|Pageable to Device/);
    const memset = await inspect(page, "[CUDA memset");
    assert.equal(new Set([gemm, copy, memset].map((it) => it.color)).size, 3);
    const overlapping = await inspect(page, "void at::native");
    assert.deepEqual([gemm.lane, overlapping.lane, overlapping.color], [0, 1, gemm.color]);

    const [runtime, driver] = [await inspect(page, "cudaLaunchKernel"), await inspect(page, "cuLaunchKernel")];
    assert.match(runtime.tip, /Launched\|sm90/);
    assert.match(driver.tip, /CUDA driver call/);
    const wait = await inspect(page, "Stream sync");
    assert.match(wait.tip, /Stream\|20\|Thread\|python 101/);
    assert.deepEqual([runtime.lane, wait.lane], [0, 1]);
    assert.match((await inspect(page, "cudaMalloc")).tip, /Result\|error 2, out of memory/);

    await page.press("/", ..."allreduce");
    assert.equal(await text(page, "#matches"), "32 matches");
    await page.press("Enter");
    assert.match(await page.ask(() => view.selected.label.name), /^ncclDevKernel/);
  },

  async odd(page) {
    assert.deepEqual(await page.texts(".name.track"), [
      "python 101",
      "unknown threadCUDA calls",
      "GPU-bbbbbbbb (<b>GPU</b>)stream 7",
      "unknown GPU 5stream 7",
    ]);
    assert.match((await inspect(page, "</script>")).tip, /^<\/script><img src=x onerror=alert\(1\)>W+…\|Kind\|kernel/);
    const { width, height } = await page.ask(() => byId("tip").getBoundingClientRect().toJSON());
    assert.ok(width <= 520 && height < 350, `${width} by ${height}`);
    assert.doesNotMatch((await inspect(page, "Stream sync")).tip, /Device|Stream\||Thread/);
    assert.equal(await page.ask(() => document.querySelectorAll("script, img, b").length), 2);
  },

  async summary(page) {
    const notice = await text(page, "#notices");
    assert.match(notice, /longest [\d,]+ of 1,000,000 GPU operations.*longest [\d,]+ of 1,000,000 CUDA calls/);
    assert.match(await text(page, "#cards"), /GPU busy40% in 1 processabout 4.00 s/);
    assert.deepEqual(await stripOf(page, 101, 2000, 8000), [3, 3]);
  },
};

const [scenario, file] = process.argv.slice(2);
withPage(async (page) => {
  await page.open(file);
  await SCENARIOS[scenario](page);
});
