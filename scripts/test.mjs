// Runs the compiled tests, or those whose path contains one of the arguments. Node 20's runner takes no globs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";

// Those under test/real are slow, and run only with --real.
const real = process.argv.includes("--real");
const wanted = process.argv.slice(2).filter((word) => word !== "--real");
const files = readdirSync("dist", { recursive: true })
  .filter((path) => path.endsWith(".test.js") && (wanted.length === 0 || wanted.some((part) => path.includes(part))))
  .filter((path) => /^test.real./.test(path) === real)
  .sort()
  .map((path) => join("dist", path));
if (files.length === 0) throw new Error(`no test file matches ${wanted.join(" or ")}`);

const failed = [];

/** With `aloud`, it prints as it goes, and otherwise when it ends. */
async function runFile(path, aloud) {
  const startedAtMs = performance.now();
  const runner = spawn(process.execPath, ["--enable-source-maps", "--test", "--test-reporter=spec", path], {
    stdio: ["ignore", aloud ? "inherit" : "pipe", "inherit"],
  });
  const [output, [code]] = await Promise.all([runner.stdout?.toArray() ?? [], once(runner, "close")]);
  process.stdout.write(Buffer.concat(output));
  console.log(
    `${path} ${code === 0 ? "passed" : "FAILED"} in ${Math.round((performance.now() - startedAtMs) / 1000)} s\n`,
  );
  if (code !== 0) failed.push(path);
}

async function runAll(paths, width) {
  const queue = [...paths];
  const worker = async () => {
    while (queue.length > 0) await runFile(queue.shift(), width === 1 || paths.length === 1);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

// The demo and web-hosts compare this machine's links and processes before and after, so nothing runs beside them.
const alone = files.filter((path) => /test.(hosts.(demo|web-hosts)|real)/.test(path));
const onRealHosts = files.filter((path) => /test.(hosts|compose)/.test(path) && !alone.includes(path));
const underTest = files.filter((path) => /^dist.test/.test(path) && ![...alone, ...onRealHosts].includes(path));
await runAll(alone, 1);
// Tests wait for much of their time, so three keep two cores busy. Two kinds are mixed, and the quick unit tests come last.
const mixed = Array.from({ length: files.length }, (_, at) => [onRealHosts[at], underTest[at]]).flat();
await runAll([...mixed.filter(Boolean), ...files.filter((path) => !/^dist.test/.test(path))], 3);
console.log(
  `${files.length - failed.length} of ${files.length} test files passed${failed.map((path) => `\nFAILED ${path}`).join("")}`,
);
process.exitCode = failed.length === 0 ? 0 : 1;
