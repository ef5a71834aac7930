// Runs the compiled tests of one suite, each file in a process of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join, sep } from "node:path";
import { parseArgs } from "node:util";

const USAGE = `usage: npm test -- [WORD...] [--case TEXT]
       npm run test:hosts -- [WORD...] [--case TEXT]
       npm run test:real -- [WORD...] [--case TEXT]

  WORD         run only the files whose path contains one of these words
  --case TEXT  in those files, run only the cases whose name contains this text`;

/**
 * A test's folder decides its suite:
 *
 * - test/hosts and test/compose boot real hosts, and need root.
 * - test/interop needs other programs, such as git, etcd or Chromium.
 * - test/processes is slow: it kills and restarts real servers, waits on their timers, or runs long simulations.
 * - test/real is too slow for CI.
 *
 * Every other test belongs to `npm test`, and must need no root and no program but Node and Postgres.
 */
const SUITE_FOLDERS = {
  "npm run test:hosts": ["test/hosts/", "test/interop/", "test/processes/", "test/compose/"],
  "npm run test:real": ["test/real/"],
};
const DEFAULT_SUITE = "npm test";

/** Tests spend much of their time waiting, so it takes three files to keep two cores busy. */
const PARALLEL_FILES = 3;
const MAX_SUMMARY_LINES = 40;

function exitWithUsageError(message) {
  console.error(message);
  process.exit(2);
}

function parseCommandLine() {
  const options = { hosts: { type: "boolean" }, real: { type: "boolean" }, case: { type: "string" } };
  let parsed;
  try {
    parsed = parseArgs({ options, allowPositionals: true });
  } catch (error) {
    exitWithUsageError(`${error.message}\n\n${USAGE}`);
  }
  const { values, positionals: words } = parsed;
  if (values.case !== undefined && words.length === 0) {
    exitWithUsageError(`--case needs a word of the file's path as well\n\n${USAGE}`);
  }

  let suite = DEFAULT_SUITE;
  if (values.hosts) suite = "npm run test:hosts";
  if (values.real) suite = "npm run test:real";
  return { suite, words, caseName: values.case };
}

const isUnder = (file, folders) => folders.some((folder) => file.startsWith(folder));

function suiteOf(file) {
  return Object.keys(SUITE_FOLDERS).find((suite) => isUnder(file, SUITE_FOLDERS[suite])) ?? DEFAULT_SUITE;
}

/** Returns the paths of the sources, such as `test/integration/api.test.ts`, so that a word may be a whole path. */
function findTestFiles(suite, words) {
  const matching = readdirSync("dist", { recursive: true })
    .filter((path) => path.endsWith(".test.js"))
    .map((path) => path.replaceAll(sep, "/").replace(/\.js$/, ".ts"))
    .filter((file) => words.length === 0 || words.some((word) => file.includes(word)))
    .sort();
  const files = matching.filter((file) => suiteOf(file) === suite);
  if (files.length > 0) return files;

  const hints = matching.map((file) => `\n  ${file} is run by \`${suiteOf(file)}\``);
  exitWithUsageError(`no test file of \`${suite}\` matches ${words.join(" or ")}${hints.join("")}`);
}

/** Real kubelets keep both cores busy by themselves, and would starve the tests beside them. */
const needsAllCores = (file) => file.startsWith("test/hosts/kubernetes");
/** These compare the machine's links and containers before and after, so no other test may boot hosts meanwhile. */
const needsOnlyHosts = (file) => isUnder(file, ["test/hosts/demo", "test/hosts/web-hosts"]);
const bootsHosts = (file) => isUnder(file, ["test/hosts/", "test/compose/"]);

/** Slow and demanding files start first, so that the quick ones fill the gaps at the end. */
function startOrder(file) {
  if (needsAllCores(file)) return 0;
  if (needsOnlyHosts(file)) return 1;
  if (bootsHosts(file)) return 2;
  if (file.startsWith("test/processes/")) return 3;
  if (file.startsWith("test/")) return 4;
  return 5;
}

function canStartBeside(file, runningFiles) {
  if (runningFiles.some(needsAllCores)) return false;
  return !(bootsHosts(file) && runningFiles.some(needsOnlyHosts));
}

function nodeArguments(file, caseName) {
  const flags = ["--enable-source-maps", "--test-reporter=spec"];
  if (caseName !== undefined) flags.push(`--test-name-pattern=${caseName.replace(/[^\w ]/g, "\\$&")}`);
  return [...flags, join("dist", file.replace(/\.ts$/, ".js"))];
}

/** With `streamOutput` the report is printed as it arrives. Otherwise it is printed whole, so that files do not mix. */
async function runFile(file, { caseName, streamOutput }) {
  const startedAtMs = performance.now();
  const child = spawn(process.execPath, nodeArguments(file, caseName), { stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => {
      output += text;
      if (streamOutput) process.stdout.write(text);
    });
  }
  const [exitCode] = await once(child, "close");

  const passed = exitCode === 0;
  const seconds = Math.round((performance.now() - startedAtMs) / 1000);
  if (!streamOutput) process.stdout.write(output);
  console.log(`${file} ${passed ? "passed" : "FAILED"} in ${seconds} s\n`);
  return { file, passed, output };
}

async function runFiles(files, { caseName, parallelFiles }) {
  const waiting = files.toSorted((a, b) => startOrder(a) - startOrder(b));
  const running = new Map();
  const results = [];
  while (results.length < files.length) {
    const next = waiting.find((file) => canStartBeside(file, [...running.keys()]));
    if (next !== undefined && running.size < parallelFiles) {
      waiting.splice(waiting.indexOf(next), 1);
      running.set(next, runFile(next, { caseName, streamOutput: parallelFiles === 1 }));
      continue;
    }
    const result = await Promise.race(running.values());
    running.delete(result.file);
    results.push(result);
  }
  return results;
}

/** Later failures in a file are often caused by the first one, so only the first is repeated at the end. */
function firstFailureIn(output) {
  const [, failures] = output.split("failing tests:");
  // A file that crashed has no list of failures, and its error is the last thing that it printed.
  if (failures === undefined) return output.trim().split("\n").slice(-MAX_SUMMARY_LINES).join("\n");
  const [first] = failures.trim().split(/\n(?=test at )/);
  return first.split("\n").slice(0, MAX_SUMMARY_LINES).join("\n");
}

function printSummary(results) {
  const failed = results.filter(({ passed }) => !passed);
  for (const { file, output } of failed) console.log(`${file}:\n${firstFailureIn(output)}\n`);
  console.log(`${results.length - failed.length} of ${results.length} test files passed`);
  for (const { file } of failed) console.log(`FAILED ${file}`);
}

const ranAnyCase = ({ output }) => /^ℹ (pass|fail) [1-9]/m.test(output);

const { suite, words, caseName } = parseCommandLine();
// These tests reach no outside server, and each Node process starts sooner if it has no extra CAs to read.
if (suite === DEFAULT_SUITE) delete process.env.NODE_EXTRA_CA_CERTS;

const files = findTestFiles(suite, words);
const parallelFiles = suite === "npm run test:real" ? 1 : Math.min(PARALLEL_FILES, files.length);
const results = await runFiles(files, { caseName, parallelFiles });
printSummary(results);

if (results.some(({ passed }) => !passed)) {
  process.exitCode = 1;
} else if (caseName !== undefined && !results.some(ranAnyCase)) {
  console.error(`no case ran whose name contains "${caseName}"`);
  process.exitCode = 2;
}
