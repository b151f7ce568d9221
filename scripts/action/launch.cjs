// Starts `testfile ci`, which reads the inputs and does everything else.
"use strict";
const { spawn } = require("node:child_process");

/**
 * @param {string} binary
 * @param {"main" | "post"} step
 * @returns {Promise<number>} the exit code
 */
function launch(binary, step) {
  // No shell: dash would drop the variables of inputs that have a hyphen.
  const child = spawn(binary, ["ci", "--step", step], { stdio: ["ignore", "inherit", "inherit"] });
  // On Unix the runner signals only us. On Windows it signals the whole console,
  // and passing that on would end the child at once.
  const isWindows = process.platform === "win32";
  /** @type {NodeJS.Signals[]} */
  const signals = isWindows ? ["SIGINT", "SIGBREAK"] : ["SIGINT", "SIGTERM", "SIGHUP"];
  for (const signal of signals) process.on(signal, () => isWindows || child.kill(signal));
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("exit", (code) => resolve(code ?? 1));
  });
}

/**
 * Ends the step as `work` says.
 * @param {Promise<number>} work
 */
function conclude(work) {
  work.then(
    (code) => (process.exitCode = code),
    (error) => {
      const message = String(error.message).replace(/[%\r\n]/g, encodeURIComponent);
      console.log(`::error title=Testfile::${message}`);
      process.exitCode = 1;
    },
  );
}

module.exports = { conclude, launch };
