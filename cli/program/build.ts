import { type Command, Option, program } from "commander";
import { release } from "../../libs/base/package-files.js";
import { addAdminCommands } from "./admin.js";
import { addAdoptionCommands } from "./adoption.js";
import { addClusterBackupCommands } from "./backup.js";
import { addClusterCommands } from "./cluster.js";
import { addFleetCommands } from "./fleet.js";
import { addGitCommands } from "./git.js";
import { addKubeconfigCommand } from "./kubeconfig.js";
import { allowDestroy, database, dataDir, files, output, project, repeated, timeout } from "./options.js";
import { addProvisionerCommands } from "./provisioner.js";
import { addRolloutCommands } from "./rollout.js";
import { addToolCommands } from "./tools.js";

function listening(command: Command): Command {
  return command
    .addOption(dataDir())
    .addOption(database())
    .option("--listen <host:port>", "the API's address; port 0 picks a free one", "127.0.0.1:7443")
    .option("--listen-public <host:port>", "the hub's address for enrolment and packages (default: the next port)")
    .option("--advertise <name>", "the name or address by which others reach this process");
}

/** Each command's module is loaded only when it runs. */
export function buildProgram(): Command {
  program
    .name("oakum")
    .description("Keeps fleets of ordinary Linux machines in the state that a few YAML files declare.")
    .version(release())
    .exitOverride();

  program
    .command("demo")
    .description("bring up three example hosts or a Kubernetes cluster on this machine, and remove them afterwards")
    .option("--kubernetes", "make the cluster `demo` on two hosts, and fetch a page from a pod")
    .option("--kubernetes-version <version>", "its version, in place of the one that fits this machine")
    .option("--libvirt", "use virtual machines of libvirt, in place of containers")
    .option("--no-acceleration", "use libvirt and emulate the processors, where there is no KVM")
    .option("--with <path>", "manifests that replace the cluster's by kind and name, or add to them", repeated)
    .option("--data-dir <dir>", "a new or empty folder to work in")
    .option("--once", "clean up and exit as soon as all is ready")
    .option("--simulated", "use simulated hosts even where real ones could boot")
    .action(async (options) => (await import("../commands/demo/run.js")).demo(options));
  program
    .command("init")
    .description("make the master key, the CA and the admin's certificate, unless they exist")
    .addOption(dataDir())
    .addOption(database())
    .option(
      "--address <host:port>",
      "where clients reach the topology service; join its replicas by commas",
      "127.0.0.1:7443",
    )
    .action(async (options) => (await import("../commands/init.js")).init(options));
  listening(program.command("up"))
    .description("run all three services in one process, on the embedded database by default")
    .action(async (options) => (await import("../commands/up.js")).up(options));
  listening(program.command("serve"))
    .description("run one service on a Postgres server")
    .argument("<service>", "topology, provisioner or node-agent")
    .action(async (service, options) => (await import("../commands/serve.js")).serve(service, options));

  program
    .command("validate")
    .description("check manifests, with no server")
    .addOption(files())
    .addOption(output())
    .option("--partial", "allow references to resources that the files do not declare")
    .action(async (options) => (await import("../commands/validate.js")).validate(options));
  program
    .command("plan")
    .description("show what applying manifests would change, and in what order")
    .addOption(files().makeOptionMandatory(false))
    .addOption(
      new Option("--source <name>", "in place of files: what this GitSource would do, pruning included").conflicts(
        "file",
      ),
    )
    .option("--branch <name>", "with --source: if its branch were like this one")
    .option("--exit-code", "exit with 4 if there are changes")
    .addOption(project().conflicts("file"))
    .addOption(output().choices(["json", "yaml", "markdown"]))
    .action(async (options) => (await import("../commands/plan.js")).plan(options));
  program
    .command("apply")
    .description("store all of the manifests, or none")
    .addOption(files())
    .addOption(output())
    .addOption(allowDestroy())
    .option("--wait", "follow them until they have converged")
    .addOption(timeout())
    .action(async (options) => (await import("../commands/apply.js")).apply(options));
  program
    .command("get")
    .description("list the resources of a kind, or show one")
    .argument("<kind>")
    .argument("[name]")
    .option("-l, --selector <selector>", "only those with these labels, such as oakum/cluster=shop")
    .option("-w, --watch", "go on showing changes")
    .addOption(project())
    .addOption(output())
    .action(async (kind, name, options) => (await import("../commands/get.js")).get(kind, name, options));
  program
    .command("delete")
    .description("delete a resource, after showing what goes with it")
    .argument("<kind>")
    .argument("<name>")
    .option("-y, --yes", "do not ask first")
    .option("--wait", "follow it until it is gone")
    .addOption(timeout())
    .addOption(project())
    .addOption(output())
    .action(async (kind, name, options) => (await import("../commands/delete.js")).remove(kind, name, options));
  program
    .command("status")
    .description("show the fleet as a table, or one cluster as a tree")
    .argument("[cluster]")
    .addOption(project())
    .addOption(output())
    .action(async (cluster, options) => (await import("../commands/status/run.js")).status(cluster, options));
  program
    .command("events")
    .description("show what happened, in order, and who asked for it")
    .argument("[kind]")
    .argument("[name]")
    .addOption(project())
    .addOption(output())
    .action(async (kind, name, options) => (await import("../commands/events.js")).events(kind, name, options));
  addClusterCommands(program);
  addFleetCommands(program);
  addProvisionerCommands(program);
  addKubeconfigCommand(program);
  addAdoptionCommands(program);
  addClusterBackupCommands(program);
  addRolloutCommands(program);
  addGitCommands(program);
  addAdminCommands(program);
  program
    .command("health")
    .description("ask one process whether it serves; for a container's or a balancer's check")
    .argument("[address]", "HOST:PORT (default: the one in client.yaml)")
    .action(async (address) => (await import("../commands/health.js")).health(address));
  program
    .command("local")
    .description("work with the local provider's hosts, as root on the machine that runs them")
    .command("exec")
    .description("run a command inside one")
    .argument("<machine>")
    .argument("[command...]", "after --; a shell by default")
    .addOption(dataDir())
    .addOption(project())
    .action(async (machine, command, options) =>
      (await import("../commands/local-exec.js")).localExec(machine, command, options),
    );
  addToolCommands(program);
  return program;
}
