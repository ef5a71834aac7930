// npm run simulate -- [FIRST [LAST]] [--every N] [--failures N] [--crashes] [--story]
import { parseArgs } from "node:util";
import { crashAfterWrite, trouble } from "./stories.js";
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
const [first = 1, last = positionals.length > 0 ? first : values.crashes ? Infinity : 10_000] = positionals.map(Number);

let world;
let passed = 0;
let failed = 0;
process.on("unhandledRejection", (error) => (world.scheduler.failure ??= error));

for (let number = first; number <= last && failed < Number(values.failures); number += Number(values.every)) {
  world = new World(values.crashes ? 0 : number, values.story ? console.log : undefined);
  try {
    if (!values.crashes) await trouble(world);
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
