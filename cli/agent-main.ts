// The program that runs on hosts: the agent, and the commands that need no server. scripts/build.mjs makes it one file.
import { messageOf } from "../libs/base/errors.js";
import { printableLines } from "../libs/base/escape.js";
import { release } from "../libs/base/package-files.js";

async function main(): Promise<void> {
  if (process.argv[2] === "agent") {
    await (await import("../services/node-agent/agent/daemon.js")).runDaemon();
    process.exit(0);
  }
  const program = new (await import("commander")).Command("oakum");
  program.description("The commands of oakum that run on a host.").version(release()).exitOverride();
  (await import("./program/host.js")).addHostCommands(program, () => import("./commands/host/local-hold.js"));
  await (await import("./program/run.js")).runProgram(program);
}

main().catch((error: unknown) => {
  console.error(`oakum-agent: ${printableLines(messageOf(error))}`);
  process.exit(1);
});
