// Usage: node page.js PAGE.html
// Prints the seconds that the page takes to open, and the milliseconds of its slowest frames while it is zoomed and
// scrolled, of a search, and of a flame graph.

import { withPage } from "../support/browser.js";

await withPage(process.argv[2], async (page) => {
  await page.open();
  const open = await page.ask(() => performance.now() / 1000);
  const frame = await page.ask(({ draw, zoom, scroller, size, plot }) => {
    document.getElementById("expand").click();
    const copy = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const times = Array.from({ length: 100 }, (_, step) => {
      const began = performance.now();
      zoom(step < 50 ? 0.9 : 1 / 0.9, size.width / 2);
      scroller.scrollTop += 20;
      draw();
      // Copying the canvas makes the browser finish painting it.
      copy.drawImage(plot, 0, 0);
      return performance.now() - began;
    });
    return times.sort((a, b) => a - b)[95];
  });
  const [search, flame] = await page.ask(() => {
    const time = (work) => {
      const began = performance.now();
      work();
      return performance.now() - began;
    };
    const field = Object.assign(document.getElementById("search"), { value: "e" });
    const tab = [...document.querySelectorAll("#tabs button")].find((it) => it.textContent === "Flame graph");
    return [time(() => field.dispatchEvent(new Event("input"))), time(() => tab.click())];
  });
  process.stdout.write(`${open} ${frame} ${search} ${flame}\n`);
});
