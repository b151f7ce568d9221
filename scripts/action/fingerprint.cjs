// Names a build by the source that it is made from, so that any ref finds exactly its own binary.
// Run on its own, it prints that name for the release workflow.
"use strict";
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");

const ROOT = path.join(__dirname, "..", "..");
/** Everything that the compiler reads. */
const SOURCES = ["Cargo.lock", "Cargo.toml", "askama.toml", "build.rs", "src", "tekton", "workflows"];

/**
 * @param {string} name relative to the root, with `/` on every platform
 * @returns {string[]}
 */
function filesAt(name) {
  const found = fs.statSync(path.join(ROOT, name), { throwIfNoEntry: false });
  if (!found?.isDirectory()) return found ? [name] : [];
  const entries = fs.readdirSync(path.join(ROOT, name)).toSorted();
  return entries.flatMap((entry) => filesAt(`${name}/${entry}`));
}

/** @returns {string[]} */
function sourceFiles() {
  return SOURCES.flatMap(filesAt);
}

/** @returns {string} */
function buildName() {
  const hash = createHash("sha256");
  for (const name of sourceFiles()) {
    // git checks text out with CRLF on Windows.
    const content = fs.readFileSync(path.join(ROOT, name), "latin1").replaceAll("\r\n", "\n");
    hash.update(`${name}\0${content.length}\0`).update(content, "latin1");
  }
  return `build-${hash.digest("hex").slice(0, 32)}`;
}

module.exports = { ROOT, buildName, sourceFiles };
if (require.main === module) console.log(buildName());
