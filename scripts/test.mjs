// Runs the compiled tests, or those whose path contains one of the arguments. Node 20's runner takes no globs.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";

const wanted = process.argv.slice(2);
const files = readdirSync("dist", { recursive: true })
  .filter((path) => path.endsWith(".test.js") && (wanted.length === 0 || wanted.some((part) => path.includes(part))))
  .sort()
  .map((path) => join("dist", path));
if (files.length === 0) throw new Error(`no test file matches ${wanted.join(" or ")}`);

// One file at a time: the host tests compare this machine's links and processes before and after.
const flags = ["--enable-source-maps", "--test", "--test-concurrency=1", "--test-reporter=spec"];
process.exit(spawnSync(process.execPath, [...flags, ...files], { stdio: "inherit" }).status ?? 1);
