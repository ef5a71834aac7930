// npm run bench -- [NAME] [--json]

import { parseArgs } from "node:util";
import { table } from "../../cli/output/terminal.js";
import { agentBench } from "./agent.js";
import { churnBench } from "./churn.js";
import { fleetBench } from "./fleet.js";
import { kubernetesBench } from "./kubernetes.js";
import { limitsBench } from "./limits.js";
import { peersBench } from "./peers.js";
import { plannerBench } from "./planner.js";
import { writesBench } from "./writes.js";

/** The benchmarks that run when none is named. */
const DEFAULT_BENCHMARKS = { writes: writesBench, fleet: fleetBench, limits: limitsBench, agent: agentBench };
const BENCHMARKS = {
  ...DEFAULT_BENCHMARKS,
  churn: churnBench,
  planner: plannerBench,
  peers: peersBench,
  kubernetes: kubernetesBench,
};

const { values, positionals } = parseArgs({ options: { json: { type: "boolean" } }, allowPositionals: true });
const unknown = positionals.filter((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown.length > 0) {
  console.error(`error: there is no benchmark named ${unknown[0]}; known: ${Object.keys(BENCHMARKS).join(", ")}`);
  process.exit(2);
}

const results = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(DEFAULT_BENCHMARKS)) {
  results.push(...(await BENCHMARKS[name]()));
}
for (const result of results) result.value = Number(result.value.toPrecision(3));
const rows = results.map(({ name, value, unit, peer }) => [name, `${value} ${unit}`, peer]);
console.log(values.json ? JSON.stringify({ results }, null, 2) : table(rows).join("\n"));
