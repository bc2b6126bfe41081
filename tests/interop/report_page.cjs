// Uses a report in Chromium as a reader would, and prints what it saw as JSON.
const { chromium } = require("playwright-core");

async function main([executablePath, file]) {
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage();
  const seen = { errors: [], requests: [] };
  page.on("pageerror", (error) => seen.errors.push(String(error)));
  page.on("console", (message) => seen.errors.push(message.text()));
  page.on("request", (request) => seen.requests.push(request.url().split(":")[0]));
  await page.goto(`file://${file}`);
  const background = () => page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  seen.themed = light !== (await background());
  seen.listed = await page.locator("details").count();
  seen.comparison = await page.locator("#comparison").innerText();
  seen.phases = await page.locator("#phases").innerText();
  seen.bars = await page.locator("#latency rect").count();

  await page.keyboard.press("/");
  await page.keyboard.type("**bold**");
  seen.found = await page.locator("summary .name").allInnerTexts();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  seen.reply = await page.locator('.said[data-role="agent"]').textContent();
  seen.marked = await page.locator(".said mark").allTextContents();
  seen.markup = await page.locator("main script, main img, main a, main strong, main b").count();
  seen.title = await page.title();

  await page.locator("#search").fill("");
  await page.getByRole("button", { name: /^Pass/ }).click();
  seen.passes = await page.locator("#count").innerText();
  console.log(JSON.stringify({ ok: true, ...seen }));
  await browser.close();
}

main(process.argv.slice(2));
