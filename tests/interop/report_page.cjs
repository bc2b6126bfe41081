// Uses rook's pages by keyboard, as a reader would.
const assert = require("node:assert/strict");
const { readFileSync, writeFileSync } = require("node:fs");
const { DESKTOP, focusedRow, folder, ids, inABrowser, looksRight, press, search, shows, viewer } = require("./any_page.cjs");

const hostile = readFileSync(`${folder}/hostile.txt`, "utf8");

/** The same steps hold for a saved report and for the viewer. */
async function run(page, address, name) {
  await page.goto(address);
  await shows(page, "#count", "100 of 304 shown");
  assert.equal(await page.locator("#latency rect").count(), 40);
  await shows(page, "#phases", "8 slots");

  await press(page, "link", "show all 20");
  await shows(page, "#count", "20 of 20 shown");
  assert.match(page.url(), /filter=newly-failing/);
  await press(page, "button", /^Pass/);
  await press(page, "button", "Show more");
  await shows(page, "#count", "200 of 282 shown");
  assert.equal(await focusedRow(page), (await ids(page))[100]);
  await page.keyboard.press("Enter");
  await page.locator("details[open] .said").first().waitFor();
  const opened = await focusedRow(page);
  await page.reload();
  await page.locator("details[open] .said").first().waitFor();
  assert.deepEqual([await focusedRow(page), (await ids(page)).length], [opened, 200]);

  // A link opens its scenario in view, whatever filter was on.
  await press(page, "link", "hostile");
  await page.locator('details[open][data-id="hostile"] .said').first().waitFor();
  assert.ok((await page.locator(".row[open]").boundingBox()).y < DESKTOP.height - 200);
  assert.equal(await page.locator('.said[data-role="agent"]').textContent(), hostile);
  assert.equal(await page.locator("main :is(script, img, strong), .said :is(a, b)").count(), 0);
  await page.goBack();
  await page.locator(`details[open][data-id="${opened}"] .said`).first().waitFor();

  await press(page, "button", /^All/);
  await page.keyboard.press("/");
  await page.keyboard.type("status");
  await shows(page, "#count", "No scenario matches.");
  await search(page, 'refund({"order":7})', "1 of 1 shown");
  await search(page, "billing", "2 of 2 shown");
  await search(page, "", "100 of 304 shown");

  await page.goto(`${address}${address.includes("#") ? "&" : "#"}scenario=long`);
  await shows(page, ".said mark.fail", "Traceback");
  await shows(page, '.decided[data-role="call"]', "wipe(");
  const leftOut = await page.locator(".row[open]").getByText(/left out/).count();
  assert.equal(leftOut > 0, name === "report");
  await page.goto(`${address}${address.includes("#") ? "&" : "#"}filter=tag:billing&scenario=turns`);
  await shows(page, "#count", "2 of 2 shown");
  await shows(page, ".criterion .badge", "Fail, not required");
  const labels = await page.locator(".conversation > *").evaluateAll((all) => all.map((own) => own.dataset.label ?? own.textContent));
  assert.deepEqual(labels, ["Turn 1", "user", "agent", "Turn 2", "user", "call 1", "agent"]);
  assert.deepEqual(await page.locator("mark").allInnerTexts(), ["order"]);
  await shows(page, ".lead", 'In turn 2: the reply contains "order"');
  await looksRight(page, name);
  await page.locator("#filters select").first().selectOption({ index: 1 });
  await page.waitForURL(/filter=cause:CL-/);
  await press(page, "button", /^Error/);
  await shows(page, "#count", "1 of 1 shown");
  await page.locator("summary").press("Enter");
  await shows(page, ".choices button", "2: Error");
}

async function comparison(page, name) {
  await shows(page, "h1", "2 runs differ on 20 of 304 scenarios.");
  await shows(page, "table", "too large to be chance (p < 0.001)");
  await page.locator("summary").first().press("Enter");
  await page.locator(".columns .said").first().waitFor();
  const [left, right] = await page.locator(".columns > div").evaluateAll((all) => all.map((own) => own.getBoundingClientRect().toJSON()));
  assert.ok(left.top === right.top && left.right < right.left);
  await looksRight(page, name);
}

async function viewerPages(page) {
  await page.goto(viewer);
  await shows(page, "#broken", "hostile");
  assert.equal(await page.locator("#trends svg").count(), 3);
  await looksRight(page, "runs");
  for (const name of ["Compare before", "Compare after"]) await page.getByRole("checkbox", { name }).press("Space");
  await press(page, "button", "Compare 2 runs");
  await comparison(page, "viewer-comparison");
  await page.goBack();
  await page.goBack();
  await press(page, "link", "hostile");
  await shows(page, "h1", "hostile passed in 1 of 2 runs.");
  await looksRight(page, "history");
  await press(page, "link", "after");
  await press(page, "link", "Mark what changed");
  await shows(page, "#comparison", "newly failing");
  await run(page, page.url(), "viewer-run");

  await press(page, "link", "All runs");
  await press(page, "link", "live");
  await shows(page, "#slots .slot", "waits");
  await shows(page, "h1", "Running");
  await looksRight(page, "live");
  writeFileSync(`${folder}/go-on`, "");
  await page.locator("#slots").waitFor({ state: "detached" });
  await shows(page, "summary", "Pass");
  await page.locator("summary").press("Enter");
  await press(page, "button", "wrong");
  await shows(page, ".criterion", "has 1 mark");
  await page.reload();
  await shows(page, '[aria-pressed="true"]', "wrong");
  await looksRight(page, "marked");
}

inABrowser(async (page) => {
  await run(page, `file://${folder}/report.html`, "report");
  await page.goto(`file://${folder}/comparison.html`);
  await comparison(page, "comparison");
  await page.goto(`file://${folder}/bench.html`);
  await shows(page, "h1", "Leak:");
  assert.equal(await page.locator(".leak[open] .said").count(), 8);
  await looksRight(page, "bench");
  await viewerPages(page);
});
