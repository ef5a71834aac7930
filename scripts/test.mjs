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

/** Runs files one at a time, and resolves to whether they passed. A lane in the background prints when it ends. */
async function runLane(lane, { background = false } = {}) {
  if (lane.length === 0) return true;
  const flags = ["--enable-source-maps", "--test", "--test-concurrency=1", "--test-reporter=spec"];
  const runner = spawn(process.execPath, [...flags, ...lane], {
    stdio: ["ignore", background ? "pipe" : "inherit", "inherit"],
  });
  const [output, [code]] = await Promise.all([runner.stdout?.toArray() ?? [], once(runner, "close")]);
  process.stdout.write(Buffer.concat(output));
  return code === 0;
}

// The demo and web-hosts compare this machine's links and processes before and after, so nothing runs beside them.
const onRealHosts = files.filter((path) => /test.hosts.(?!demo|web-hosts)/.test(path));
const besideThem = files.filter((path) => /test.(integration|interop|simulation)/.test(path));
const alone = files.filter((path) => !onRealHosts.includes(path) && !besideThem.includes(path));
const passed = [
  await runLane(alone),
  ...(await Promise.all([runLane(onRealHosts), runLane(besideThem, { background: onRealHosts.length > 0 })])),
];
process.exitCode = passed.every(Boolean) ? 0 : 1;
