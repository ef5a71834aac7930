import { type Command, Option } from "commander";
import { allowDestroy, output, project, timeout } from "./options.js";

export function addClusterCommands(program: Command): void {
  const edits = () => import("../commands/edit-cluster.js");
  const editing = (name: string, description: string, argument = "<cluster>"): Command =>
    program
      .command(name)
      .description(description)
      .argument(argument)
      .option("--plan", "only show what it would lead to")
      .option("--wait", "follow it until nothing is left that oakum may do")
      .addOption(timeout())
      .addOption(project())
      .addOption(output());
  editing("scale", "set how many machines a group has")
    .argument("<group>", "a worker group's name, or control-plane")
    .argument("<replicas>")
    .addOption(allowDestroy())
    .action(async (cluster, group, replicas, options) => (await edits()).scale(cluster, group, replicas, options));
  editing("upgrade", "set a cluster's Kubernetes version")
    .argument("<version>")
    .addOption(allowDestroy())
    .action(async (cluster, version, options) => (await edits()).upgrade(cluster, version, options));
  editing("pause", "stop all work on a cluster, and new permits").action(async (cluster, options) =>
    (await edits()).setPaused(cluster, true, options),
  );
  editing("resume", "go on with a paused cluster; with none, let oakum act again after a restore", "[cluster]")
    .option("-y, --yes", "after a restore: do not ask first")
    .action(async (cluster, options) =>
      cluster === undefined
        ? (await import("../commands/resume.js")).resumeAfterRestore(options)
        : (await edits()).setPaused(cluster, false, options),
    );
  program
    .command("why")
    .description("follow what something waits for to its roots, and say what would release it")
    .argument("<kind>")
    .argument("<name>")
    .addOption(project())
    .addOption(output())
    .action(async (kind, name, options) => (await import("../commands/why.js")).why(kind, name, options));
  program
    .command("import")
    .description("turn another tool's files into manifests")
    .command("capi")
    .description("from Cluster API's v1beta1 or v1beta2; what has no equivalent is listed on standard error")
    .addOption(new Option("-f, --file <path...>", "files, folders, or - for standard input").makeOptionMandatory())
    .option("--provider <name>", "the Provider of the machines (default: a simulated one, which is printed too)")
    .action(async (options) => (await import("../commands/import-capi.js")).importCapi(options));
}
