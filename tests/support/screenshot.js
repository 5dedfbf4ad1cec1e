// Usage: node screenshot.js PAGE.html OUT.png [light|dark]

"use strict";

const { withPage } = require("./browser.js");

const [file, picture, scheme] = process.argv.slice(2);
withPage(async (page) => {
  await page.open(file, { scheme, height: 750 });
  await page.screenshot(picture);
});
