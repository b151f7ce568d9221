// A made-up web shop with a history: two weeks of runs, an incomplete merge, and a red run last.

import fs from "node:fs";

import { Project } from "./harness.mjs";

const step = (name, seconds, more = {}) => ({ name, command: `sleep ${seconds}; echo ok`, ...more });
const reporting = (name, seconds, more = {}) => ({
  name,
  command: `sleep ${seconds}; cat ${name}.out; cp ${name}.xml "$TESTFILE_JUNIT"; ! grep -q '<failure' ${name}.xml`,
  ...more,
});
const service = (says, seconds) => ({
  command: `sleep ${seconds}; echo '${says}'; exec sleep 600`,
  ready: { log: says },
});
const SUITE = {
  name: "shop",
  services: { postgres: service("database system is ready to accept connections", 0.4) },
  test: {
    name: "ci",
    sequence: [
      step("build", 0.5),
      {
        name: "checks",
        maxParallel: 8,
        parallel: [
          step("lint", 0.3, { tags: ["fast"] }),
          step("types", 0.6, { tags: ["fast"] }),
          reporting("api", 1.1, { tags: ["python"] }),
          step("sdk", 0.4, { matrix: { node: ["22", "24"] } }),
          {
            name: "browser",
            services: { storefront: service("listening", 0.3) },
            parallel: [step("search", 0.7), reporting("checkout", 0.9, { artifacts: ["*.png"] })],
          },
        ],
      },
      step("package", 0.1),
    ],
  },
};
const ROUNDING = `    def test_discount_rounds_half_up(cart):
        cart.add("espresso cup", price="8.45", quantity=1)
&gt;       assert cart.total(discount="10%") == Decimal("7.61")
E       AssertionError: assert Decimal('7.60') == Decimal('7.61')`;

function writeReports(project, isRed) {
  const failure = (message, details) => (isRed ? `<failure message="${message}">${details}</failure>` : "");
  const passes = Array.from({ length: 41 }, (_, n) => `<testcase classname="orders" name="test_order_${n}" time="0.02"/>`);
  project.write("api.xml", `<testsuite><testcase classname="cart" name="test_discount_rounds_half_up" file="tests/test_cart.py" line="48">
    ${failure("assert Decimal('7.60') == Decimal('7.61')", ROUNDING)}</testcase>${passes.join("")}</testsuite>`);
  project.write("checkout.xml", `<testsuite><testcase name="pays with a saved card" file="e2e/checkout.spec.ts" line="31">
    ${failure("expected the total to read €7.61, but it reads €7.60", "")}</testcase><testcase name="pays by invoice"/></testsuite>`);
  const lines = Array.from({ length: 3000 }, (_, n) => `tests/test_orders.py::test_order_${n} \x1b[32mPASSED\x1b[0m\n`);
  const red = "tests/test_cart.py::test_discount_rounds_half_up \x1b[1;31mFAILED\x1b[0m\n";
  if (isRed) lines.splice(700, 0, red);
  project.write("api.out", `${lines.join("")}${isRed ? red : ""}\x1b[33m=== done in 1.08s ===\x1b[0m\n`);
  project.write("checkout.out", "Running 2 tests using 1 worker\n");
}

/** Copies of a real run at earlier times, in which `search` is flaky and `api` gets slower. */
function inventPast(project, real) {
  const runs = `${project.root}/.testfile/runs`;
  for (let age = 1; age <= 30; age++) {
    const record = structuredClone(real);
    record.startedAt = new Date(Date.now() - age * 11 * 3_600_000).toISOString();
    record.id = `${record.startedAt.slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}-${(age * 1999 + 4096).toString(16)}`;
    record.labels = { branch: age % 5 === 2 ? "gift-cards" : "main" };
    record.durationMs = 2000 + ((age * 371) % 900);
    for (const test of record.tests) {
      if (test.path.endsWith("/api")) test.durationMs = 1000 - age * 12 + ((age * 53) % 120);
      if (age % 3 === 0 && "ci/checks/browser/search".startsWith(test.path)) {
        record.status = test.status = "failed";
        if (test.path.endsWith("search")) test.error = "exit code 1";
      }
    }
    fs.cpSync(`${runs}/${real.id}`, `${runs}/${record.id}`, { recursive: true });
    fs.writeFileSync(`${runs}/${record.id}/run.yaml`, JSON.stringify(record));
  }
}

export async function makeShop(browser) {
  const project = new Project(SUITE);
  const remove = ({ id }) => fs.rmSync(`${project.root}/.testfile/runs/${id}`, { recursive: true });
  const start = (...words) => project.start("--max-parallel", "8", ...words);
  writeReports(project, false);
  const legs = ["1/2", "2/2"].map((shard) => start("--shard", shard, "--variant", "platform=linux"));
  writeReports(project, true);
  legs.push(start("--shard", "1/2", "--variant", "platform=macos"));
  const merged = /run (\S+-merged)/.exec(project.run("merge", ...legs.map(({ id }) => id)))[1];
  legs.forEach(remove);

  writeReports(project, false);
  inventPast(project, start("--label", "branch=main"));
  writeReports(project, true);
  const page = await browser.newPage({ viewport: { width: 360, height: 150 } });
  await page.setContent(`<body style="font:15px sans-serif;margin:20px"><h3>Your order</h3>
    <p>Espresso cup <span style="float:right">€8.45</span><p><b>Total with discount <span style="float:right">€7.60</span>`);
  project.write("saved-card.png", await page.screenshot());
  await page.close();
  const red = start("--label", "branch=half-cents", "--label", "pr=412");
  const file = `${project.root}/.testfile/runs/${red.id}/run.yaml`;
  fs.writeFileSync(file, fs.readFileSync(file, "utf8").replace(/^machine:.*/m, "machine: runner-7"));
  await project.serve();
  return { project, red: red.id, merged };
}

export function pagesOf({ red, merged }) {
  return {
    runs: "/",
    run: `/runs/${red}`,
    timeline: `/runs/${red}/timeline`,
    compare: `/runs/${red}/compare`,
    details: `/runs/${red}/details`,
    result: `/runs/${red}/tests/ci/checks/api`,
    picture: `/runs/${red}/tests/ci/checks/browser/checkout`,
    service: `/runs/${red}/services/0`,
    merged: `/runs/${merged}`,
    legs: `/runs/${merged}/legs`,
    tests: "/tests",
    history: "/tests/ci/checks/api",
    flaky: "/flaky",
  };
}
