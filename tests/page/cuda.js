// Pages that formats/tests/formats/html_cuda.rs makes.

import assert from "node:assert/strict";

/** Zooms to the first event whose name starts so, hovers over it, and gives its lane, its colour and the tip. */
async function inspect(page, name) {
  const lane = await page.ask(({ labels, goTo, fit, placeOf }, name) => {
    const { events } = labels.find((label) => label.name.startsWith(name));
    const [first] = events.toSorted((a, b) => a.start - b.start || a.process.id - b.process.id);
    goTo(first);
    fit(first, 1);
    return placeOf(first).track.lanes.indexOf(placeOf(first).lane);
  }, name);
  const [x, y] = await page.pointOf(({ state }) => state.selected);
  await page.mouse.move(x, y);
  return {
    lane,
    color: (await page.pixelsAt([x, y - 13])).join(),
    tip: (await page.texts("#tip strong, #tip dt, #tip dd")).join("|"),
  };
}

/** How many pixels high the strip under a process's bar is at each of these times. */
async function stripOf(page, pid, ...milliseconds) {
  const y = await page.ask(({ processes, rowFor, plot, scroller, HEIGHT }, pid) => {
    const { top } = rowFor(processes.find((process) => process.pid === pid));
    return plot.getBoundingClientRect().y + top - scroller.scrollTop + HEIGHT.process - 2;
  }, pid);
  const heights = milliseconds.map(async (time) => {
    const pixels = await page.pixelsAt([await page.xOf(time * 1e6), y], 8);
    return pixels.filter((red, at) => at % 4 === 0 && red < 150 && pixels[at + 2] > 200).length;
  });
  return Promise.all(heights);
}

export async function workers(page) {
  assert.match(
    await page.text("#cards"),
    /^58%train.py --rank=3 .* waited for the GPU.*GPU busy43% to 82% in 4 processesLeast in pid 103/,
  );
  assert.equal((await page.texts(".name.process")).length, 5);
  assert.match(await page.text(".name.process:has(+ .name.thread)"), /--rank=2/, "the least busy one is open");
  const gpu = "GPU-a2a2a2a2 (NVIDIA H100 80GB HBM3)";
  assert.deepEqual(
    (await page.texts(".name.track")).filter((it) => it.startsWith(gpu)),
    [`${gpu}stream 7`, `${gpu}stream 20`],
  );
  await page.locator(".name.track", { hasText: `${gpu}stream 20` }).hover();
  assert.match(await page.text("#tip"), /UUIDGPU-a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2/);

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

  await page.keyboard.type("/allreduce");
  assert.equal(await page.text("#matches"), "32 matches");
  await page.keyboard.press("Enter");
  assert.match((await page.facts()).title, /^ncclDevKernel/);
}

export async function odd(page) {
  const rows = ["python 101", "ranges", "unknown thread", "GPU-bbbbbbbb (<b>GPU</b>)stream 7", "unknown GPU 5stream 7"];
  assert.deepEqual(await page.texts(".name.thread, .name.track"), rows);
  assert.match((await inspect(page, "</script>")).tip, /^<\/script><img src=x onerror=alert\(1\)>W+…\|Kind\|kernel/);
  const { width, height } = await page.locator("#tip").boundingBox();
  assert.ok(width <= 520 && height < 350, `${width} by ${height}`);
  assert.doesNotMatch((await inspect(page, "Stream sync")).tip, /Device|Stream\||Thread/);
  assert.equal(await page.locator("script, img, #names b").count(), 3);
}

export async function summary(page) {
  assert.match(
    await page.text("#notices"),
    /longest [\d,]+ of 1,000,000 GPU operations.*longest [\d,]+ of 1,000,000 CUDA calls/,
  );
  assert.match(await page.text("#cards"), /GPU busy40% in 1 processabout 4.00 s/);
  assert.deepEqual(await stripOf(page, 101, 2000, 8000), [3, 3]);
}
