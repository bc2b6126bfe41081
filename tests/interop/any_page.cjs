// What the tests of rook's pages share. Each is run as `node FILE CHROMIUM FOLDER VIEWER_URL`.
// With SCREENSHOTS set to a folder, each page is saved there at both widths and in both themes.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const [executablePath, folder, viewer] = process.argv.slice(2);
const DESKTOP = { width: 1280, height: 900 };

const ids = (page) => page.locator("summary .id").allInnerTexts();
const shows = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
const focusedRow = (page) => page.evaluate(() => document.activeElement.parentElement.dataset.id);
const style = (locator, name) => locator.first().evaluate((own, key) => getComputedStyle(own)[key], name);
const press = (page, role, name) => page.getByRole(role, { name }).first().press("Enter");

async function search(page, text, count) {
  await page.locator("#search").fill(text);
  await shows(page, "#count", count);
}

/** Nothing runs off the screen or is squeezed, and the dark theme is one. */
async function looksRight(page, name) {
  const backgrounds = new Set();
  for (const [width, colorScheme] of [[390, "light"], [390, "dark"], [1280, "dark"], [1280, "light"]]) {
    await page.setViewportSize({ ...DESKTOP, width });
    await page.emulateMedia({ colorScheme });
    backgrounds.add(await style(page.locator("body"), "backgroundColor"));
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} overflows at ${width}`);
    const widths = await page.locator("summary .title").evaluateAll((all) => all.map((own) => own.clientWidth));
    assert.ok(widths.every((own) => own > 200), `${name} is squeezed at ${width}`);
    const path = `${process.env.SCREENSHOTS}/${name}-${width}-${colorScheme}.png`;
    if (process.env.SCREENSHOTS) await page.screenshot({ path, fullPage: true, clip: { x: 0, y: 0, width, height: 2200 } });
  }
  assert.equal(backgrounds.size, 2);
  const prose = await page.locator("h1, .alert, .cause, .criterion > div, .criterion > p, .note, .title, td, li").allInnerTexts();
  assert.deepEqual(prose.filter((text) => /`|\{\{|p = 0\.000|not met|not: |within chance/.test(text) && !text.includes("@someone")), [], name);
}

/** Fails too if a page has an error, or asks for anything from elsewhere. */
async function inABrowser(steps) {
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: DESKTOP });
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => faults.push(message.text()));
  page.on("request", (request) => [new URL(viewer).origin, "file:"].some((own) => request.url().startsWith(own)) || faults.push(request.url()));
  try {
    await steps(page);
  } finally {
    await browser.close();
    assert.deepEqual(faults, []);
  }
}

module.exports = { DESKTOP, focusedRow, folder, ids, inABrowser, looksRight, press, search, shows, viewer };
