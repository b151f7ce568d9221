// The viewer in a real browser. With TESTFILE_SCREENSHOTS set to a folder, it keeps a picture of each page.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before, test } from "node:test";

import { Project, launch, visit } from "./harness.mjs";
import { makeShop, pagesOf } from "./shop.mjs";

let browser, shop;
const projects = [];
before(async () => {
  browser = await launch();
  shop = await makeShop(browser);
  projects.push(shop.project);
});
after(async () => {
  await browser?.close();
  await Promise.all(projects.map((project) => project.close()));
});

const open = (t, path, options) => visit(t, browser, shop.project.url + path, options);
const see = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const count = (page, selector, expected) =>
  page.waitForFunction(([all, n]) => document.querySelectorAll(all).length === n, [selector, expected]);

async function served(testfile) {
  const project = new Project(testfile);
  projects.push(project);
  await project.serve();
  return project;
}

test("filters apply as they are set, and live in the address", async (t) => {
  const page = await open(t, "/");
  await count(page, "tbody tr", 33);
  await page.selectOption("[name=status]", "failed");
  await count(page, "tbody tr", 12);
  await page.selectOption("[name=label]", "branch=gift-cards");
  await count(page, "tbody tr", 2);
  assert.equal(new URL(page.url()).search, "?status=failed&label=branch%3Dgift-cards");
  await page.reload();
  await count(page, "tbody tr", 2);
  await page.keyboard.press("/");
  await page.keyboard.type("nothing-has-this");
  await see(page, ".empty", "No run fits");
});

test("the keyboard leads from the list to a failure's cause, and back", async (t) => {
  const page = await open(t, "/");
  const press = async (url, ...keys) => {
    for (const key of keys) await page.keyboard.press(key);
    await page.waitForURL(url);
  };
  await press(`**/runs/${shop.red}`, "j", "Enter");
  await see(page, ".failure .case", "tests/test_cart.py:48");
  await see(page, ".failure .badge", "new");
  await page.locator(".failure img").scrollIntoViewIfNeeded();
  await page.waitForFunction(() => document.querySelector(".failure img").naturalWidth === 360);
  await press("**/tests/ci/checks/api", "j", "Enter");
  await press(`**/runs/${shop.red}`, "u");
  await press("**/timeline", "2");
  await see(page, ".lane.service", "storefront");
  await press("**/flaky", "f");
  await see(page, "tbody tr", "ci/checks/browser/search");
});

test("a log is coloured, searched across its pieces, and loaded as it is scrolled", async (t) => {
  const page = await open(t, pagesOf(shop).result);
  const word = page.locator(".log span", { hasText: "FAILED" });
  assert.equal(await word.evaluate((it) => getComputedStyle(it).color), "rgb(203, 36, 49)");
  assert.equal(await page.getByText("test_order_699 ").count(), 0);
  await page.fill(".log input", "half_up failed");
  await see(page, ".log output", "1 of 2");
  await see(page, ".log .current mark", "FAILED");
  await see(page, ".log", "test_order_699 ");
  await page.press(".log input", "Enter");
  await page.waitForURL((url) => Number(url.searchParams.get("at")) > 100_000);
  await page.reload();
  await see(page, ".log output", "2 of 2");
  await see(page, ".log .current", "FAILED");
  await page.keyboard.press("n");
  await see(page, ".log output", "1 of 2");
  await see(page, ".log", "test_order_699 ");

  await page.keyboard.press("g");
  await see(page, ".log", "test_order_0 ");
  await page.waitForFunction(() => {
    const lines = document.querySelector(".log .lines");
    lines.scrollTop = lines.scrollHeight;
    return lines.textContent.includes("done in 1.08s");
  });
  const shown = await page.locator(".log .piece > div").allTextContents();
  const numbers = shown.flatMap((line) => /order_(\d+)/.exec(line)?.slice(1).map(Number) ?? []);
  assert(numbers[0] > 0, "what is far away is dropped");
  assert.deepEqual(numbers, numbers.map((_, index) => numbers[0] + index));
});

test("a run appears, is followed and ends without a reload", async (t) => {
  const script = "until [ -e go ]; do sleep 0.05; done; echo first; until [ -e end ]; do sleep 0.05; done; exit 3";
  const project = await served({
    test: { name: "all", sequence: [{ name: "slow", script }, { name: "later", command: "true" }] },
  });
  const page = await visit(t, browser, project.url);
  await see(page, ".empty", "No run is recorded yet");
  project.spawn("start");
  await see(page, "tbody tr", "1 running");
  await page.click("tbody .id");
  await see(page, "h1", "Running");
  await see(page, ".node.waiting", "later");
  const log = await visit(t, browser, `${page.url()}/tests/all/slow`);
  project.write("go", "");
  await see(log, ".log .piece", "first");
  project.write("end", "");
  await see(log, ".notice.failed", "exit code 3");
  await see(page, "h1", "Failed");
  await see(page, ".failure", "first");
});

test("hostile names, labels, logs and artifacts stay text", async (t) => {
  const evil = `"'><img src=x onerror=alert(1)></title></script><script>alert(2)</script>&amp;%2e?#`;
  const project = await served({
    name: evil,
    test: {
      name: "..",
      parallel: [{
        name: evil.replaceAll("/", ""),
        command: 'cat evil.txt; cp evil.xml "$TESTFILE_JUNIT"; false',
        artifacts: ["page.*"],
      }],
    },
  });
  const escaped = evil.replace(/[&<"]/g, (c) => `&#${c.charCodeAt(0)};`);
  project.write("evil.txt", `${evil}\x1b]8;;javascript:alert(3)\x07link\n`);
  project.write("evil.xml", `<testsuite><testcase name="${escaped}"><failure message="${escaped}">${escaped}</failure></testcase></testsuite>`);
  const active = '<html xmlns="http://www.w3.org/1999/xhtml"><script>document.title="ran"</script></html>';
  ["xml", "html", "svg"].forEach((type) => project.write(`page.${type}`, active));
  project.start("--variant", `v=${evil}`);
  const { id } = project.start("--label", `l=${evil}`, "--variant", `v=${evil}`);

  const page = await visit(t, browser, project.url);
  const isInert = async () => {
    assert((await page.innerText("main")).includes("onerror=alert(1)"), page.url());
    assert.equal(await page.locator("main :is(img, script)").count(), 0, page.url());
  };
  for (const path of ["/", "/tests", ...["/timeline", "/compare", "/details", ""].map((tab) => `/runs/${id}${tab}`)]) {
    await page.goto(project.url + path);
    await isInert();
  }
  await page.click(".failure h2 a");
  await page.fill(".log input", "<img");
  await see(page, ".current mark", "<img");
  assert.equal(await page.locator("[role=alert]").count(), 0);
  await isInert();

  const other = await browser.newPage();
  t.after(() => other.close());
  await other.goto(project.url + (await page.getAttribute("text=page.xml", "href")));
  assert.notEqual(await other.title(), "ran");
  for (const type of ["html", "svg"]) {
    await Promise.all([page.waitForEvent("download"), page.click(`text=page.${type}`)]);
  }
  project.run("report");
  await page.goto(`file://${project.root}/report.html`);
  await isInert();
});

test("every page fits its window, wide and narrow, light and dark", async (t) => {
  const folder = process.env.TESTFILE_SCREENSHOTS;
  if (folder) fs.mkdirSync(folder, { recursive: true });
  shop.project.run("report");
  const urls = Object.entries(pagesOf(shop)).map(([name, path]) => [name, shop.project.url + path]);
  const page = await open(t, "/");
  for (const [name, url] of [...urls, ["report", `file://${shop.project.root}/report.html`]]) {
    await page.goto(url);
    for (const width of [1200, 380]) {
      await page.setViewportSize({ width, height: 800 });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, name);
      const clipped = await page.$$eval(".card", (cards) => cards.filter((it) => it.scrollWidth > it.clientWidth).length);
      assert.equal(clipped, 0, name);
      for (const colorScheme of folder ? ["light", "dark"] : []) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: `${folder}/${name}-${width}-${colorScheme}.png`, fullPage: true });
      }
    }
  }
});
