// Usage: node play.js PAGE.html FILE[.SCENARIO]...
// A file stands for all the scenarios that it exports. Each gets the page as it opens.

import { withPage } from "../support/browser.js";

const [file, ...names] = process.argv.slice(2);
await withPage(file, async (page) => {
  for (const [module, only] of names.map((name) => name.split("."))) {
    const scenarios = await import(`./${module}.js`);
    for (const scenario of only ? [scenarios[only]] : Object.values(scenarios)) {
      await scenario(page, file);
      await page.setViewportSize({ width: 1280, height: 800 });
      await page.emulateMedia({ colorScheme: "light" });
      await page.open();
    }
  }
});
