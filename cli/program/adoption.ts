import type { Command } from "commander";
import { files, project, timeout } from "./options.js";

export function addAdoptionCommands(program: Command): void {
  program
    .command("adopt")
    .description("take over a running kubeadm cluster as it is, and print its manifest")
    .argument("<cluster>", "the name to give it")
    .addOption(
      files("a static Provider that lists its hosts, to apply first; can be repeated").makeOptionMandatory(false),
    )
    .option("--provider <name>", "the static Provider, if there are several")
    .option("-l, --selector <labels>", "its hosts' labels, as KEY=VALUE,…, if other clusters' are enrolled too")
    .option("--discard-edits", "adopt it although the next upgrade drops edits made by hand on its nodes")
    .option("--dry-run", "only enrol and read; applying the manifest then adopts it")
    .addOption(timeout("how long to wait for each of its steps"))
    .addOption(project())
    .action(async (name, options) => (await import("../commands/adopt.js")).adopt(name, options));
  program
    .command("release")
    .description("stop managing a Kubernetes cluster, and leave it running")
    .argument("<cluster>", "the Cluster's name")
    .option("--to <dir>", "a new folder for its admin kubeconfig and a snapshot of etcd (default: CLUSTER-release)")
    .option("-y, --yes", "do not ask first")
    .addOption(timeout("how long to wait for each of its steps"))
    .addOption(project())
    .action(async (name, options) => (await import("../commands/release.js")).release(name, options));
}
