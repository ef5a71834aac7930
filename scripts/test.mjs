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
const firstFailures = [];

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
  if (code === 0) return;
  failed.push(path);
  // Those after the first often fail only because of it.
  const [, details = ""] = String(Buffer.concat(output)).split("failing tests:");
  firstFailures.push(
    `${path}:\n${details
      .trim()
      .split(/\n(?=test at )/)[0]
      .split("\n")
      .slice(0, 40)
      .join("\n")}\n`,
  );
}

// Tests wait for much of their time, so three keep two cores busy.
const width = real ? 1 : Math.min(3, files.length);
// The demo and web-hosts compare this machine's links and containers before and after, so they run first and in turn.
const isExclusive = (path) => /test.hosts.(demo|web-hosts)/.test(path);
const hasHosts = (path) => /test.(hosts|compose)/.test(path);
// Real kubelets keep both cores busy by themselves, and would starve the tests beside them.
const runsAlone = (path) => /test.hosts.kubernetes/.test(path);
const rank = (path) =>
  [runsAlone(path), isExclusive(path), hasHosts(path), /^dist.test/.test(path), true].indexOf(true);
const waiting = files.toSorted((a, b) => rank(a) - rank(b));
const running = new Map();
while (waiting.length + running.size > 0) {
  const hasRoom = running.size < width && ![...running.keys()].some(runsAlone);
  const at = hasRoom ? waiting.findIndex((path) => !hasHosts(path) || ![...running.keys()].some(isExclusive)) : -1;
  if (at < 0) running.delete(await Promise.race(running.values()));
  else {
    const [path] = waiting.splice(at, 1);
    running.set(
      path,
      runFile(path, width === 1).then(() => path),
    );
  }
}
for (const details of firstFailures) console.log(details);
console.log(
  `${files.length - failed.length} of ${files.length} test files passed${failed.map((path) => `\nFAILED ${path}`).join("")}`,
);
process.exitCode = failed.length === 0 ? 0 : 1;
