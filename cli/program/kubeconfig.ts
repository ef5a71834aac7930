import type { Command } from "commander";
import { duration, project } from "./options.js";

export function addKubeconfigCommand(program: Command): void {
  program
    .command("kubeconfig")
    .description("print a short-lived kubeconfig for a cluster, in your own name")
    .argument("<cluster>", "the Cluster's name")
    .option("--for <duration>", "how long it works, from 10s to 24h (default: 1h)", duration)
    .option("-f, --file <path>", "write it to a file that only you can read")
    .addOption(project())
    .action(async (name, options) => (await import("../commands/kubeconfig.js")).kubeconfig(name, options));
}
