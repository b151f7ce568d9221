// The action's main step.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { getBinary } = require("./binary.cjs");
const { conclude, launch } = require("./launch.cjs");

/**
 * @param {string} variable names one of the runner's files
 * @param {string} line
 */
function append(variable, line) {
  const file = process.env[variable];
  if (file) fs.appendFileSync(file, `${line}\n`);
}

/** @returns {Promise<number>} */
async function main() {
  // It stands unless the binary gets to say otherwise.
  append("GITHUB_OUTPUT", "outcome=failed");
  if (process.env["INPUT_NODE-VERSION"]?.trim()) {
    console.log("::notice title=Testfile::`node-version` has no effect; use actions/setup-node");
  }
  const binary = await getBinary(process.env.INPUT_BINARY?.trim() ?? "");
  append("GITHUB_PATH", path.dirname(binary));
  append("GITHUB_STATE", `binary=${binary}`);
  return launch(binary, "main");
}

conclude(main());
