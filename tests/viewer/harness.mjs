// A project in a temporary folder, its viewer, and a browser that lets no error pass.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";

const { TESTFILE_BINARY: binary, TESTFILE_LAB_NODE_MODULES: modules } = process.env;
const { chromium } = createRequire(`${modules}/`)("playwright-core");

export function launch() {
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"],
  });
}

export class Project {
  root = fs.mkdtempSync(path.join(os.tmpdir(), "viewer-"));
  children = [];

  constructor(testfile) {
    this.write("Testfile", JSON.stringify({ version: 0, ...testfile }));
  }

  write(name, content) {
    fs.mkdirSync(path.dirname(path.join(this.root, name)), { recursive: true });
    fs.writeFileSync(path.join(this.root, name), content);
  }

  get options() {
    return { cwd: this.root, env: { PATH: process.env.PATH }, encoding: "utf8" };
  }

  run(...words) {
    const { status, stdout, stderr } = spawnSync(binary, words, this.options);
    assert(status <= 1 && !stderr.includes("error:"), stderr);
    return stdout;
  }

  /** Gives the run's record. */
  start(...words) {
    return JSON.parse(this.run("start", "--reporter", "json", ...words));
  }

  spawn(...words) {
    const child = spawn(binary, words, { ...this.options, stdio: ["ignore", "pipe", "ignore"] });
    this.children.push({ child, exit: once(child, "exit") });
    return child;
  }

  async serve() {
    const [line] = await once(this.spawn("serve", "--port", "0", "--name", "shop").stdout, "data");
    this.url = String(line).trim();
  }

  async close() {
    this.children.forEach(({ child }) => child.kill());
    await Promise.all(this.children.map(({ exit }) => exit));
    fs.rmSync(this.root, { recursive: true });
  }
}

/** Fails the test on a script error, a policy violation, a dialog, or a request to elsewhere. */
export async function visit(test, browser, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1200, height: 800 }, ...options });
  const [page, troubles] = [await context.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("dialog", (dialog) => troubles.push(`dialog: ${dialog.message()}`));
  page.on("console", (message) => message.type() === "error" && troubles.push(message.text()));
  await context.route(
    (wanted) => wanted.protocol !== "file:" && wanted.origin !== new URL(url).origin,
    (route) => troubles.push(`request: ${route.request().url()}`) && route.abort(),
  );
  test.after(async () => {
    await context.close();
    assert.deepEqual(troubles, []);
  });
  await page.goto(url);
  return page;
}
