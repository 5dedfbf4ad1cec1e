// Opens a timeline page in headless Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const TIME_LIMIT_MS = 30_000;
/** The modules whose exports `ask` hands to its function, as one object. */
const MODULES = `state.js data.js model/causes.js model/events.js model/processes.js model/stacks.js model/threads.js
  panel/flame_graph.js panel/profile_tools.js timeline/navigate.js timeline/render.js timeline/rows.js timeline/view.js`;

/** Playwright's page, with the means to find things on the timeline. */
function withHelpers(page, file) {
  let exports;
  return Object.assign(page, {
    async open(fragment = "") {
      await page.goto("about:blank");
      await page.goto(pathToFileURL(file).href + fragment);
      await page.locator("body[aria-busy=false]").waitFor();
      const load = async (names) => Object.assign({}, ...(await Promise.all(names.map((it) => import(`#page/${it}`)))));
      exports = await page.evaluateHandle(load, MODULES.split(/\s+/));
    },
    /** Calls `question` in the page, once that has been drawn. */
    async ask(question, argument) {
      await page.evaluate(() => new Promise(requestAnimationFrame));
      return exports.evaluate(question, argument);
    },
    async texts(selector) {
      await page.ask(() => {});
      return page.locator(selector).allTextContents();
    },
    text: async (selector) => (await page.texts(selector)).join("\n"),
    /** The terms and values of the details in the panel or the tooltip. */
    async facts(place = "#panel") {
      const [terms, values] = [await page.texts(`${place} dt`), await page.texts(`${place} dd`)];
      return {
        title: await page.text(`${place} strong`),
        ...Object.fromEntries(terms.map((it, at) => [it, values[at]])),
      };
    },
    tab: (name) => page.getByRole("tab", { name, exact: true }).click(),
    /** The middle of the thing that `find` returns, on the screen. */
    async pointOf(find, argument) {
      const thing = await exports.evaluateHandle(find, argument);
      return page.ask(({ rowOf, placeOf, plot, scroller, xOf, state, HEIGHT }, thing) => {
        const lanes = thing.type === "event" && placeOf(thing);
        const depth = lanes ? lanes.track.lanes.indexOf(lanes.lane) : thing.type === "frame" ? thing.depth : 0;
        const middle = (Math.max(thing.start, state.from) + Math.min(thing.end, state.to)) / 2;
        const { x, y } = plot.getBoundingClientRect();
        return [x + xOf(middle), y + rowOf(thing).top - scroller.scrollTop + depth * HEIGHT.lane + 17];
      }, thing);
    },
    xOf: (time) => page.ask(({ plot, xOf }, time) => plot.getBoundingClientRect().x + xOf(time), time),
    async drag([fromX, fromY], [toX, toY]) {
      await page.mouse.move(fromX, fromY);
      await page.mouse.down();
      await page.mouse.move(toX, toY, { steps: 3 });
      await page.mouse.up();
    },
    /** RGBA, down from a point of the screen. Chromium complains if the plot is read twice, so this reads a copy. */
    pixelsAt: ([x, y], height = 1) =>
      page.ask(
        ({ plot }, [x, y, height]) => {
          const copy = new OffscreenCanvas(plot.width, plot.height).getContext("2d", { willReadFrequently: true });
          const corner = plot.getBoundingClientRect();
          copy.drawImage(plot, 0, 0);
          return [...copy.getImageData(x - corner.x, y - corner.y, 1, height).data];
        },
        [x, y, height],
      ),
    async isRedAt(point) {
      const [red, green, blue] = await page.pixelsAt(point);
      return red > 150 && red - Math.max(green, blue) > 80;
    },
  });
}

/** Also fails on a script error, a complaint on the console, a dialog, or a request for anything but the page. */
export async function withPage(file, use, options = {}) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  try {
    const settings = { viewport: { width: 1280, height: 800 }, hasTouch: true, ...options };
    const [page, problems] = [withHelpers(await browser.newPage(settings), file), []];
    page.setDefaultTimeout(TIME_LIMIT_MS);
    for (const event of ["pageerror", "console", "dialog"])
      page.on(event, (it) => problems.push(it.stack ?? it.text?.() ?? event));
    page.on("request", (request) => /^(file|data):/.test(request.url()) || problems.push(request.url()));
    try {
      await page.open();
      await use(page);
    } finally {
      assert.deepEqual(problems, []);
    }
  } finally {
    await browser.close();
  }
}
