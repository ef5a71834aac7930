import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { chromium } from "playwright-core";
import { findProgram } from "../../libs/base/programs.js";
import { CLI } from "./commands.js";
import { eventually } from "./eventually.js";

export const BROWSER_TIMEOUT_MS = 90_000;
const OFFLINE_FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
];
const DEVICES = {
  desktop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true },
};

/** One open page, and what its user can do and see. */
class Screen {
  constructor(device, page, url) {
    this.device = device;
    this.page = page;
    this.url = url;
    this.main = page.locator("main");
    this.header = page.locator("header");
    this.status = page.getByRole("status");
    this.filter = page.getByLabel("Filter");
  }

  section = (name) => this.page.getByRole("region", { name, exact: true });
  link = (name, within = this.main) => within.getByRole("link", { name, exact: true }).first();
  row = (section, name) =>
    this.section(section).locator("tr", { has: this.page.locator(`td:first-child :text-is("${name}")`) });
  tile = (label) => this.page.locator(".tile", { hasText: label });
  namesIn = (section) => this.section(section).locator("td:first-child > a").allInnerTexts();

  /** Loads a page afresh, and waits until it is drawn. */
  async open(address = "") {
    await this.page.goto("about:blank");
    await this.page.goto(`${this.url}#${address}`);
    await this.main.locator("h1").waitFor();
  }

  /**
   * Waits until the visible text matches. Each run of white space counts as one space, because layouts differ in those.
   */
  shows(part, pattern) {
    const text = async () => (await part.allInnerTexts()).join(" ").replace(/\s+/g, " ").trim();
    return eventually(async () => assert.match(await text(), pattern), BROWSER_TIMEOUT_MS);
  }

  /** Waits until the rows of a section have exactly these names. */
  lists(section, names) {
    return eventually(async () => assert.deepEqual(await this.namesIn(section), names), BROWSER_TIMEOUT_MS);
  }
}

/** Starts `oakum dashboard` and one Chromium, with a page as wide as a desktop and one as wide as a phone. */
export async function openDashboard(oakum) {
  const child = spawn(process.execPath, [CLI, "dashboard"], { env: { ...process.env, OAKUM_CONFIG: oakum.config } });
  process.on("exit", () => child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  const browser = await chromium.launch({ executablePath: findProgram("chromium"), args: OFFLINE_FLAGS });
  const url = await eventually(() => /^(http:\S+)\n/m.exec(output)?.[1] ?? assert.fail(output), BROWSER_TIMEOUT_MS);

  const errors = [];
  const requestedUrls = [];
  const screens = [];
  for (const [device, options] of Object.entries(DEVICES)) {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(BROWSER_TIMEOUT_MS);
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => {
      if (message.type() === "error") errors.push(message.text());
    });
    page.on("request", (request) => requestedUrls.push(request.url()));
    screens.push(new Screen(device, page, url));
  }

  async function check(screen, steps) {
    try {
      await steps(screen);
    } catch (cause) {
      throw new Error(`on the ${screen.device}: ${cause.message}`, { cause });
    }
  }
  return {
    child,
    url,
    errors,
    requestedUrls,
    /** Runs `steps` on both screens at once. */
    onBoth: (steps) => Promise.all(screens.map((screen) => check(screen, steps))),
    close() {
      child.kill("SIGKILL");
      return browser.close();
    },
  };
}
