// Runs the whole system in memory, once for each seed from FIRST to LAST:
//
//   npm run simulate -- [FIRST [LAST]] [--every N] [--failures N] [--crashes] [--story]
//
// --every takes only each Nth number, --failures stops after N failed runs, and --story prints all that happens.
// With --crashes a number is not a seed, but the write after which its writer crashes.
import { parseArgs } from "node:util";
import { crashAfterWrite, randomEditsAndFaults } from "./stories.js";
import { World } from "./world.js";

const { values, positionals } = parseArgs({
  options: {
    every: { type: "string", default: "1" },
    failures: { type: "string", default: "10" },
    crashes: { type: "boolean" },
    story: { type: "boolean" },
  },
  allowPositionals: true,
});
const DEFAULT_LAST_SEED = 10_000;
// A run of crashes ends by itself, at the first number that is higher than that of the last write.
const defaultLast = values.crashes ? Infinity : DEFAULT_LAST_SEED;
const first = Number(positionals[0] ?? 1);
const last = Number(positionals[1] ?? positionals[0] ?? defaultLast);

let world;
let passed = 0;
let failed = 0;
process.on("unhandledRejection", (error) => (world.scheduler.failure ??= error));

for (let number = first; number <= last && failed < Number(values.failures); number += Number(values.every)) {
  world = new World(values.crashes ? 0 : number, values.story ? console.log : undefined);
  try {
    if (!values.crashes) await randomEditsAndFaults(world);
    else if (!(await crashAfterWrite(world, number))) break;
    passed++;
  } catch (error) {
    failed++;
    console.log(`FAILED ${number}: ${values.story ? error.stack : error.message}`);
    console.log(`  replay it with: npm run simulate -- ${number}${values.crashes ? " --crashes" : ""} --story`);
  }
}
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
