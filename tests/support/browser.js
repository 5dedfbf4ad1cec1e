// Opens a page in headless Chromium, and works it as a user does, through the DevTools pipe.

"use strict";

const { spawn } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

const FLAGS = `--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync
  --disable-background-networking --disable-component-update --disable-dev-shm-usage`.split(/\s+/);

class Page {
  /** Script errors, complaints on the console, dialogs, and requests for anything but the page. */
  problems = [];
  #pipe;
  #session;
  #url;
  #waiting = new Map();
  #lastId = 0;

  constructor(chromium) {
    this.#pipe = chromium.stdio[3];
    let unread = "";
    chromium.stdio[4].setEncoding("utf8").on("data", (text) => {
      const messages = (unread + text).split("\0");
      unread = messages.pop();
      messages.forEach((message) => this.#receive(JSON.parse(message)));
    });
  }

  #receive({ id, method, params, result, error }) {
    const waiter = this.#waiting.get(id ?? method);
    if (error) waiter.reject(new Error(error.message));
    else waiter?.resolve(result);
    const isRequest = method === "Network.requestWillBeSent" && ![this.#url, "data:,"].includes(params.request.url);
    const complaints = [
      "Runtime.exceptionThrown",
      "Runtime.consoleAPICalled",
      "Log.entryAdded",
      "Page.javascriptDialogOpening",
    ];
    if (isRequest || complaints.includes(method)) this.problems.push(JSON.stringify(params));
  }

  #expect(key) {
    return new Promise((resolve, reject) => this.#waiting.set(key, { resolve, reject }));
  }

  send(method, params = {}) {
    this.#pipe.write(`${JSON.stringify({ id: ++this.#lastId, sessionId: this.#session, method, params })}\0`);
    return this.#expect(this.#lastId);
  }

  async open(file, { width = 1280, height = 800, scheme = "light" } = {}) {
    if (!this.#session) {
      const { targetId } = await this.send("Target.createTarget", { url: "about:blank" });
      this.#session = (await this.send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
      for (const domain of ["Page", "Runtime", "Log", "Network"]) await this.send(`${domain}.enable`);
    }
    await this.send("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor: 1, mobile: false });
    await this.send("Emulation.setEmulatedMedia", { features: [{ name: "prefers-color-scheme", value: scheme }] });
    this.#url = pathToFileURL(file).href;
    await Promise.all([this.#expect("Page.loadEventFired"), this.send("Page.navigate", { url: this.#url })]);
  }

  /** Runs a function in the page, once that has been drawn. */
  async ask(question, ...values) {
    const drawn = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))";
    const expression = `${drawn}.then(() => (${question})(...${JSON.stringify(values)}))`;
    const answer = await this.send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true });
    if (answer.exceptionDetails) throw new Error(answer.exceptionDetails.exception.description);
    return answer.result.value;
  }

  /** The text of each visible element that matches. */
  texts(selector) {
    const read = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
    return this.ask(`(selector) => (${read})(selector).map((it) => it.textContent)`, selector);
  }

  /** The middle of the first element that matches and has `words` in it. */
  middleOf(selector, words = "") {
    const find = (selector, words) => {
      const match = [...document.querySelectorAll(selector)].find((it) => it.textContent.includes(words));
      const { x, y, width, height } = match.getBoundingClientRect();
      return { x: x + width / 2, y: y + height / 2 };
    };
    return this.ask(find, selector, words);
  }

  mouse(type, point, more) {
    return this.send("Input.dispatchMouseEvent", { type, ...point, ...more });
  }

  async drag(from, to, clickCount = 1) {
    await this.mouse("mouseMoved", from);
    await this.mouse("mousePressed", from, { button: "left", clickCount });
    await this.mouse("mouseMoved", to, { button: "left" });
    await this.mouse("mouseReleased", to, { button: "left", clickCount });
  }

  async click(selector, words) {
    const point = await this.middleOf(selector, words);
    await this.drag(point, point);
  }

  async press(...keys) {
    for (const key of keys) {
      await this.send("Input.dispatchKeyEvent", { type: "keyDown", key, text: key.length === 1 ? key : undefined });
      await this.send("Input.dispatchKeyEvent", { type: "keyUp", key });
    }
  }

  async screenshot(file) {
    await this.ask(() => {});
    fs.writeFileSync(file, (await this.send("Page.captureScreenshot")).data, "base64");
  }
}

/** Fails if `use` does, or if the page had any problem. */
async function withPage(use) {
  const profile = fs.mkdtempSync(path.join(os.tmpdir(), "forkline-chromium-"));
  // Chromium refuses to run its sandbox as root.
  const flags = [...FLAGS, `--user-data-dir=${profile}`, ...(process.getuid() === 0 ? ["--no-sandbox"] : [])];
  const chromium = spawn("chromium", flags, { stdio: ["ignore", "ignore", "pipe", "pipe", "pipe"] });
  let said = "";
  chromium.stderr.on("data", (text) => (said += text));
  const ended = new Promise((resolve) =>
    chromium.on("close", resolve).on("error", (error) => resolve((said += error))),
  );
  const page = new Page(chromium);
  try {
    await Promise.race([use(page), ended.then(() => Promise.reject(new Error(`chromium ended early: ${said}`)))]);
  } finally {
    page.problems.forEach((problem) => console.error(problem));
    chromium.stdio[3].end();
    await ended;
    fs.rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  }
  if (page.problems.length) throw new Error("the page had the problems above");
}

module.exports = { withPage };
