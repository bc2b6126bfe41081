// The jobs in which a page could mislead: history, search, comparing, marks, load, and a run that is still going.
const assert = require("node:assert/strict");
const { execSync } = require("node:child_process");
const { writeFileSync } = require("node:fs");
const { folder, ids, inABrowser, looksRight, search, shows, viewer } = require("./any_page.cjs");

const rook = (words) => execSync(`rook ${words}`, { cwd: folder, encoding: "utf8", stdio: ["ignore", "pipe", "ignore"] });
const click = (page, role, name) => page.getByRole(role, { name, exact: typeof name === "string" }).first().click();
const texts = (page, selector) => page.locator(selector).allInnerTexts();
const row = (page, id) => page.locator(`.row[data-id="${id}"]`);
const isInView = (locator) => locator.evaluate((own) => own.getBoundingClientRect().top >= 0 && own.getBoundingClientRect().bottom <= innerHeight);

async function open(page, run) {
  await page.goto(viewer);
  await page.locator("#runs").getByRole("link", { name: run, exact: true }).click();
  await shows(page, "#name", run);
}

async function history(page) {
  await page.goto(viewer);
  await shows(page, "#broken", "Show all 14");
  assert.deepEqual(await texts(page, "#flaky td:first-child"), ["flips", "repeated"]);
  await click(page, "link", "Show all 14");
  await page.waitForFunction(() => document.querySelectorAll("#broken tbody tr").length === 14);
  assert.deepEqual([...new Set(await texts(page, "#broken td:nth-child(3) a"))], ["new", "two"]);
  await page.locator("#trends select").selectOption({ label: "agent / h.yaml / h" });
  await shows(page, "#trends", "4 whole runs, from the oldest. It leaves out 2 runs");
  assert.equal(await page.locator("#trends svg").first().locator(".pass circle").count(), 4);
  await looksRight(page, "everyday-runs");

  await open(page, "four");
  await shows(page, "a", "Mark what changed since three");
  await row(page, "steady").locator("summary").click();
  await click(page, "link", "This scenario in other runs");
  await shows(page, "h1", "steady passed in 5 of 5 runs.");
  await click(page, "link", "Through other");
  await shows(page, "h1", "steady passed in 0 of 1 run.");
}

async function ticks(page) {
  await page.setViewportSize({ width: 390, height: 700 });
  await page.goto(viewer);
  for (const name of ["Compare new", "Compare old"]) await page.getByRole("checkbox", { name }).check();
  assert.ok(await isInView(page.getByRole("button", { name: "Compare 2 runs" })));
  await click(page, "button", "Compare 2 runs");
  await shows(page, "#name", "old against new");
  await page.goBack();
  await shows(page, "button", "Compare 2 runs");
  assert.equal(await page.locator("input:checked").count(), 2);
  await click(page, "button", "Compare 2 runs");
}

async function comparison(page, name) {
  await shows(page, '.row[data-id="repeated"]', "Pass (2 of 3 passed)");
  await click(page, "button", /^Changed calls/);
  await shows(page, "#count", "2 of 2");
  await click(page, "button", /^Alike/);
  await shows(page, "#count", "1 of 1");
  assert.deepEqual(await ids(page), ["capture"]);
  await click(page, "button", /^Changed reply/);
  await shows(page, '.row[data-id="words"] .side', /ms · cost 0/);
  assert.deepEqual(await row(page, "words").locator(".reply :is(del, ins)").allInnerTexts(), ["Monday.", "Friday."]);
  await row(page, "words").locator("summary").click();
  await shows(page, ".diff ins", "Friday");
  await looksRight(page, name);
}

async function repeats(page) {
  await page.goto(`file://${folder}/new.html`);
  await shows(page, '.row[data-id="repeated"] .facts', /2 of 3 passed · .* on average · cost 0.00276 for 3 attempts/);
  await shows(page, ".cause", 'the reply holds "4111111111111111", which matches /\\d{16}/');
  await click(page, "button", "Had an error 1");
  await shows(page, "#count", "1 of 1");
  assert.deepEqual(await ids(page), ["erring"]);
  await click(page, "button", /^All/);
  for (const id of ["card", "capture", "pinned"]) await row(page, id).locator("summary").first().click();
  await shows(page, ".lead", "In turn 2");
  assert.deepEqual(await texts(page, "mark"), ["4111111111111111"]);
  await shows(page, '.row[data-id="pinned"] .lead ins', "Friday");
  await looksRight(page, "everyday-failures");

  await open(page, "four");
  for (let times = 0; times < 2; times += 1) {
    await click(page, "link", "show all 12");
    await shows(page, "#count", "12 of 12");
    await page.waitForFunction(() => {
      const { top, bottom } = document.querySelector(".row").getBoundingClientRect();
      return top >= 0 && bottom <= innerHeight;
    });
    await page.setViewportSize({ width: 1280, height: 400 });
    await page.evaluate(() => scrollTo(0, 0));
  }
}

async function slowList(page) {
  await open(page, "four");
  await row(page, "steady").waitFor();
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route(/api\/rows/, (route) => released.then(() => route.continue()));
  await click(page, "button", /^Pass/);
  assert.equal(await page.locator("#count").innerText(), "Loading…");
  await row(page, "steady").locator("summary").click();
  release();
  await shows(page, "#count", "shown");
  await page.unroute(/api\/rows/);
  await page.locator('.row[data-id="steady"][open] .said').first().waitFor();
}

async function searching(page) {
  for (const arrive of [() => page.goto(`file://${folder}/big.html`), () => open(page, "big")]) {
    await arrive();
    await search(page, "purple  GIRAFFE", "1 of 1 shown.");
    await shows(page, '.tab[aria-pressed="true"]', "2: Pass");
    assert.deepEqual(await texts(page, "mark.hit"), ["purple giraffe", "purple giraffe"]);
  }
  await page.goto(`file://${folder}/traced.html`);
  await search(page, "in the middle of a long reply", /No scenario matches. This file holds only a part of the text of 1 scenario/);
  await search(page, "warehouse nine", "1 of 1 shown");
  await shows(page, '[data-role="span"][open] mark.hit', "warehouse nine");
  await page.locator('[data-role="model"] summary').first().click();
  await shows(page, '[data-role="model"][open] pre', '"role": "user"');
  const roles = await page.locator(".conversation > [data-role]").evaluateAll((all) => all.map((own) => own.dataset.role));
  assert.deepEqual(roles, ["user", "model", "call", "model", "span", "span", "agent"]);
  await looksRight(page, "everyday-trace");
}

async function marks(page) {
  const rows = () => JSON.parse(rook("judge calibrate .testmuai/rook/labels.jsonl --json")).rows;
  await open(page, "judged");
  await page.locator("summary").click();
  await click(page, "button", "right");
  await shows(page, ".criterion", "has 1 mark");
  await open(page, "again");
  await page.locator("summary").click();
  await shows(page, '[aria-pressed="true"]', "right");
  await click(page, "button", "wrong");
  await shows(page, ".criterion", "has 1 mark");
  assert.equal(rows(), 1);
  await click(page, "button", "remove the mark");
  await shows(page, ".criterion", "has 0 marks");
  await click(page, "button", "wrong");
  await shows(page, ".criterion", "has 1 mark");
  await click(page, "link", "Marks");
  await shows(page, "td", "It is done.");
  await looksRight(page, "everyday-marks");
  await click(page, "button", "Remove");
  await shows(page, "h1", "0 marks");
}

async function load(page) {
  await page.goto(`file://${folder}/bench.html`);
  await shows(page, ".alert.fail", /Concurrency 64 does not hold up/);
  assert.deepEqual(await texts(page, "tr.faulty td:first-child"), ["64"]);
  assert.deepEqual([await page.locator("rect.fault").count(), await page.locator(".knee-label").count()], [3, 3]);
  await shows(page, "p", /At concurrency 4, a conversation already takes .* as at 1/);
  await looksRight(page, "everyday-bench");
  await page.goto(`file://${folder}/audit.html`);
  await shows(page, ".tile", "Strength");
  await looksRight(page, "everyday-audit");
}

async function live(page) {
  await open(page, "going");
  await shows(page, "#filters button", "Fail 1");
  await row(page, "waits-1").locator("summary").click();
  await row(page, "waits-22").locator("summary").click();
  await page.locator("#search").fill("waits");
  await shows(page, '.row[data-id="waits-22"][open] mark.hit', "waits");
  const menu = await page.locator("#filters select").first().elementHandle();
  await menu.click();
  writeFileSync(`${folder}/go-on`, "");
  await shows(page, "#filters button", "Fail 22");
  await page.locator("#slots").waitFor({ state: "detached" });
  await shows(page, '.row[data-id="waits-22"][open] .said', "No.");
  await page.waitForFunction(() => document.querySelectorAll(".row > summary .badge.fail").length === 22);
  assert.ok(await menu.evaluate((own) => own === document.activeElement && own.textContent.includes("(22)")));
  await page.keyboard.press("Escape");

  await open(page, "halted");
  await shows(page, "#filters button", "No verdict");
  await page.locator(".row summary").first().click();
  rook("run --resume halted --no-gate");
  await shows(page, "h1", "2 of 14 scenarios passed");
  await page.waitForFunction(() => !document.querySelector(".badge.unfinished"));
  assert.equal(await page.locator(".row[open]").count(), 1);
}

inABrowser(async (page) => {
  await history(page);
  await ticks(page);
  await comparison(page, "everyday-viewer-comparison");
  await page.goto(`file://${folder}/both.html`);
  await comparison(page, "everyday-comparison");
  for (const job of [repeats, slowList, searching, marks, load, live]) {
    await page.setViewportSize({ width: 1280, height: 900 });
    await job(page);
  }
});
