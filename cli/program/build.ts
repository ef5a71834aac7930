import { type Command, Option, program } from "commander";
import { release } from "../../libs/base/package-files.js";
import { addAdminCommands } from "./admin.js";
import { addAdoptionCommands } from "./adoption.js";
import { addClusterBackupCommands } from "./backup.js";
import { addGitCommands } from "./git.js";
import { addHostCommands } from "./host.js";
import { addKubeconfigCommand } from "./kubeconfig.js";
import { database, dataDir, duration, files, output, positive, project, repeated, timeout } from "./options.js";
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

function addFleetCommands(): void {
  addHostCommands(program, () => import("../commands/host/hold.js"))
    .command("label")
    .description("set and remove a host's labels")
    .argument("<name>")
    .argument("<label...>", "KEY=VALUE sets one, and KEY- removes one")
    .addOption(project())
    .addOption(output())
    .action(async (name, words, options) => (await import("../commands/host/label.js")).label(name, words, options));
  program
    .command("logs")
    .description("show the end of a host's journal; the request is recorded")
    .argument("<host>")
    .option("-u, --unit <unit>", "only this systemd unit")
    .option("-n, --lines <count>", "at most this many, up to 5000", positive, 200)
    .option("--since <duration>", "only lines younger than this", duration)
    .addOption(project())
    .addOption(output())
    .action(async (host, options) => (await import("../commands/logs.js")).logs(host, options));

  const token = program.command("token").description("enrol hosts that you already have");
  token
    .command("create")
    .description("print a command that installs the agent on a host and enrols it")
    .option("--label <key=value>", "a label for the host; can be repeated", repeated)
    .option("--profile <name>", "a HostProfile for the host; can be repeated", repeated)
    .option("--name <name>", "the host's name (default: its own, in lower case)")
    .option("--uses <count>", "how many hosts it can enrol", positive, 1)
    .addOption(new Option("--ttl <duration>", "how long it lasts").argParser(duration).default(3_600_000, "1h"))
    .option("--hub <host:port>", "where the host reaches the hub (default: what the hub advertises)")
    .option("--public-hub <host:port>", "likewise for the hub's public listener")
    .addOption(project())
    .addOption(output())
    .action(async (options) => (await import("../commands/token.js")).createToken(options));
  token
    .command("revoke")
    .description("end a token; the hosts that it has enrolled stay")
    .argument("<id>")
    .addOption(project())
    .action(async (id, options) => (await import("../commands/token.js")).revokeToken(id, options));
  program
    .command("agent-package")
    .description("pack the agent, with Node, for your own repository")
    .argument("<file>", "ending in .deb or .rpm")
    .option("--node <path>", "the Node program to pack, which sets the architecture (default: this one)")
    .action(async (file, options) => (await import("../commands/agent-package.js")).agentPackage(file, options));
}

function addClusterCommands(): void {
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
    .action(async (cluster, group, replicas, options) => (await edits()).scale(cluster, group, replicas, options));
  editing("upgrade", "set a cluster's Kubernetes version")
    .argument("<version>")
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
    .option("--kubernetes", "make the cluster `demo`, on two virtual machines of libvirt")
    .option("--no-acceleration", "emulate their processors, where there is no KVM")
    .option("--with <path>", "manifests that replace the cluster's by kind and name, or add to them", repeated)
    .option("--data-dir <dir>", "a new or empty folder to work in")
    .option("--once", "clean up and exit as soon as all is ready")
    .option("--simulated", "use simulated hosts even where real ones could boot")
    .action(async (options) => (await import("../commands/demo.js")).demo(options));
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
    .action(async (cluster, options) => (await import("../commands/status.js")).status(cluster, options));
  program
    .command("events")
    .description("show what happened, in order, and who asked for it")
    .argument("[kind]")
    .argument("[name]")
    .addOption(project())
    .addOption(output())
    .action(async (kind, name, options) => (await import("../commands/events.js")).events(kind, name, options));
  addClusterCommands();
  addFleetCommands();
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
