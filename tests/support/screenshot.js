// Usage: node screenshot.js PAGE.html OUT.png [light|dark] [TAB]

import { withPage } from "./browser.js";

const [file, path, colorScheme, tab] = process.argv.slice(2);

async function takePicture(page) {
  if (tab) await page.tab(tab);
  await page.ask(() => {});
  await page.screenshot({ path });
}

await withPage(file, takePicture, { colorScheme });
