// The program that runs on hosts: the agent, and the commands that need no server. scripts/build.mjs bundles it into
// one file. The agent and the commands are imported dynamically, so that each process initialises only one of them.

import { messageOf } from "../libs/base/errors.js";
import { printableLines } from "../libs/base/escape.js";

async function main(): Promise<void> {
  if (process.argv[2] === "agent") {
    const { runDaemon } = await import("../services/node-agent/agent/daemon.js");
    await runDaemon();
    process.exit(0);
  }

  const { program } = await import("./oakum-on-host.js");
  const { runProgram } = await import("./program/run.js");
  await runProgram(program);
}

main().catch((error: unknown) => {
  console.error(`oakum-agent: ${printableLines(messageOf(error))}`);
  process.exit(1);
});
