// Gets the binary: the one named, else from the tool cache, else downloaded, else built.
"use strict";
const { spawnSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { ROOT, buildName } = require("./fingerprint.cjs");

const { env } = process;
const FILE_NAME = process.platform === "win32" ? "testfile.exe" : "testfile";
const PLATFORM = `${process.platform}-${process.arch}`;
const ASSET = `testfile-${PLATFORM}.gz`;
const ATTEMPTS = 3;
const DOWNLOAD_MS = 300_000;

/**
 * @param {string} named the input `binary`
 * @returns {Promise<string>} a path that ends in `testfile`, in a folder that holds nothing else
 */
async function getBinary(named) {
  const temp = env.RUNNER_TEMP || os.tmpdir();
  if (named) return adopt(path.resolve(named), fs.mkdtempSync(path.join(temp, "testfile-")));

  const build = buildName();
  const folder = path.join(env.RUNNER_TOOL_CACHE || temp, "testfile", build, PLATFORM);
  const binary = path.join(folder, FILE_NAME);
  if (fs.existsSync(binary)) return binary;

  const content = (await download(build)) ?? compile(temp);
  // Runners may share a tool cache, so the binary appears whole or not at all.
  fs.mkdirSync(folder, { recursive: true });
  const scratch = fs.mkdtempSync(`${folder}-`);
  try {
    fs.writeFileSync(path.join(scratch, FILE_NAME), content, { mode: 0o755 });
    if (!fs.existsSync(binary)) fs.renameSync(path.join(scratch, FILE_NAME), binary);
  } finally {
    fs.rmSync(scratch, { recursive: true });
  }
  return binary;
}

/**
 * @param {string} source
 * @param {string} folder
 * @returns {string}
 */
function adopt(source, folder) {
  if (!fs.statSync(source, { throwIfNoEntry: false })?.isFile()) {
    throw new Error(`the input \`binary\` is \`${source}\`, which is not a file`);
  }
  // A copy, since a binary that came as an artifact has lost its mode.
  const binary = path.join(folder, FILE_NAME);
  fs.copyFileSync(source, binary, fs.constants.COPYFILE_FICLONE);
  fs.chmodSync(binary, 0o755);
  return binary;
}

/**
 * @param {string} build
 * @returns {Promise<Buffer | undefined>} nothing if this build is not to be had
 */
async function download(build) {
  // The first is empty for `uses: ./`.
  const repository = env.GITHUB_ACTION_REPOSITORY || env.GITHUB_REPOSITORY;
  const release = `${env.GITHUB_SERVER_URL}/${repository}/releases/download/${build}`;
  // Since Node.js 24.14; `fetch` knows no proxy without it.
  require("node:http").setGlobalProxyFromEnv?.();
  const sums = (await fetchFile(`${release}/SHA256SUMS`))?.toString() ?? "";
  const entries = sums.split("\n").map((line) => line.trim().split(/ [ *]/));
  const expected = entries.find(([, name]) => name === ASSET)?.[0];
  const packed = expected && (await fetchFile(`${release}/${ASSET}`));
  if (!packed) {
    console.log(`${release} has no ${ASSET}`);
    return undefined;
  }
  const found = createHash("sha256").update(packed).digest("hex");
  if (found !== expected) {
    throw new Error(`${release}/${ASSET} has the checksum ${found}, but ${expected} is published`);
  }
  return require("node:zlib").gunzipSync(packed);
}

/**
 * @param {string} url
 * @returns {Promise<Buffer | undefined>}
 */
async function fetchFile(url, attempt = 1) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_MS) });
    const body = Buffer.from(await response.arrayBuffer());
    if (response.ok) return body;
    if (response.status < 500 && response.status !== 429) return undefined;
    console.log(`${url}: status ${response.status}`);
  } catch (error) {
    console.log(`${url}: ${error instanceof Error ? (error.cause ?? error) : error}`);
  }
  if (attempt === ATTEMPTS) return undefined;
  await require("node:timers/promises").setTimeout(1000 * attempt);
  return fetchFile(url, attempt + 1);
}

/**
 * @param {string} temp
 * @returns {Buffer}
 */
function compile(temp) {
  console.log("Building testfile with cargo, which takes some minutes");
  const target = fs.mkdtempSync(path.join(temp, "testfile-build-"));
  // The job's tokens are not for build scripts, nor its compiler settings for our source.
  const withheld = /^(INPUT_|ACTIONS_|CARGO_BUILD_|CARGO_PROFILE_|(CARGO_ENCODED_)?RUSTFLAGS$)/;
  try {
    const cargo = spawnSync("cargo", ["build", "--release", "--locked", "--target-dir", target], {
      cwd: ROOT,
      env: Object.fromEntries(Object.entries(env).filter(([name]) => !withheld.test(name))),
      stdio: ["ignore", "inherit", "inherit"],
    });
    if (cargo.status !== 0) {
      throw new Error(
        "no binary is published for this ref and platform, and building one failed " +
          `(${cargo.error?.message ?? "see cargo's output"}); ` +
          "use a released ref, install a current Rust, or set the input `binary`",
      );
    }
    return fs.readFileSync(path.join(target, "release", FILE_NAME));
  } finally {
    fs.rmSync(target, { recursive: true, force: true });
  }
}

module.exports = { getBinary };
