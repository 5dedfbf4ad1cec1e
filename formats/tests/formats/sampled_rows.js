// Usage: node sampled_rows.js PAGE.html, where the page is that of `python_job` in sample_reports.rs.

"use strict";

const assert = require("node:assert/strict");
const { withPage } = require("../../../tests/support/browser.js");

withPage(async (page) => {
  await page.open(process.argv[2]);
  const tracks = () => page.texts(".name.track > :last-child");
  const closed = ["Python stacks", "Python stacks"];
  const open = [...closed, "thread states", "native stacks", "thread states"];
  assert.deepEqual(await tracks(), closed);
  await page.click(".name.sampled");
  assert.deepEqual(await tracks(), open);
  await page.click(".name.sampled");
  assert.deepEqual(await tracks(), closed);

  // Going to a native frame opens its row.
  await page.press("/", ..."deflate", "Enter");
  assert.deepEqual(await tracks(), open);
});
