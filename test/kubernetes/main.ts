// npm run lab -- up DIR | down DIR | demo [OPTIONS]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, openSync, readFileSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseAllDocuments, stringify } from "yaml";
import { chooseVersion } from "../../cli/commands/demo/kubernetes-version.js";
import { cgroupVersion } from "../../libs/base/cgroups.js";
import { messageOf } from "../../libs/base/errors.js";
import { CLI } from "../support/commands.js";
import { eventually } from "../support/eventually.js";
import { globalSettings } from "../support/hosts.js";
import { resource } from "../support/manifests.js";
import { scratch } from "../support/scratch.js";
import { kubernetesPrograms } from "./binaries.js";
import { KubernetesLab, withKubernetesLab } from "./lab.js";
import { NEWEST, OLDER, Upstreams } from "./upstreams.js";

const USAGE = `usage: npm run lab -- up DIR       start a lab, or restart its services and keep its hosts
       npm run lab -- down DIR     remove it
       npm run lab -- demo [--once] run \`oakum demo --kubernetes\` against the lab's packages and images`;
const READY = "the lab is up";
const OWN_FILES = ["data", "data.lab.json", "pid", "oakum.log", "cluster.yaml"];

const [verb, ...rest] = process.argv.slice(2);
// npm runs a script in the project's folder, and says where it was called.
const folder = resolve(process.env.INIT_CWD ?? "", rest[0] ?? "");
const path = (name) => join(folder, name);
const labIn = () => new KubernetesLab({ dataDir: path("data"), versions: [OLDER, NEWEST] });

async function requireLab() {
  const { skip } = await withKubernetesLab();
  if (skip) throw new Error(skip);
}

async function stopServices() {
  if (!existsSync(path("pid"))) return;
  const pid = Number(readFileSync(path("pid"), "utf8"));
  // The id may belong to another process by now, so the command line is checked too.
  const isRunning = () => existsSync(`/proc/${pid}`) && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(folder);
  if (isRunning()) process.kill(pid);
  await eventually(() => {
    if (isRunning()) throw new Error(`the lab's services, process ${pid}, do not end`);
  }, 60_000);
}

/** Runs as the process that `up` leaves behind. It serves the upstreams, and has oakum as its child. */
async function serve() {
  const lab = labIn();
  process.on("SIGTERM", () => lab.stopServices().finally(() => process.exit()));
  await lab.start({}, (text) => process.stdout.write(text));
  console.log(READY);
}

async function up() {
  await requireLab();
  await stopServices();
  mkdirSync(folder, { recursive: true });
  const lab = await labIn().prepare();
  console.error("Starting the lab. The first start builds its packages and images.");

  const log = openSync(path("oakum.log"), "w");
  const options = { detached: true, stdio: ["ignore", log, log] };
  const services = spawn(process.execPath, [fileURLToPath(import.meta.url), "serve", folder], options);
  services.unref();
  writeFileSync(path("pid"), String(services.pid));

  const output = () => readFileSync(path("oakum.log"), "utf8");
  await eventually(() => {
    if (!output().includes(READY) && services.exitCode === null) throw new Error(output());
  }, 1_800_000);
  if (services.exitCode !== null) throw new Error(output());

  const documents = parseAllDocuments(lab.manifest({ workers: 1 })).map((document) => stringify(document.toJS()));
  if (!existsSync(path("cluster.yaml"))) writeFileSync(path("cluster.yaml"), documents.join("---\n"));
  console.log(`export OAKUM_CONFIG=${lab.config}
alias oakum='node ${CLI}' kubectl=${await kubernetesPrograms(NEWEST)}/kubectl
# oakum apply --wait -f ${path("cluster.yaml")}
# oakum kubeconfig prod -f ${path("data/kubeconfig")}
# oakum local exec MACHINE --data-dir ${lab.dataDir} -- journalctl -u kubelet`);
}

async function down() {
  if (!existsSync(path("data.lab.json"))) throw new Error(`${folder} holds no lab`);
  await stopServices();
  await (await labIn().prepare()).stop();
  for (const name of OWN_FILES) rmSync(path(name), { recursive: true, force: true, maxRetries: 10 });
  try {
    rmdirSync(folder);
  } catch {
    // The folder stays if it holds files that are not the lab's.
  }
}

async function demo() {
  await requireLab();
  const settings = await globalSettings();
  const upstreams = await new Upstreams().start([NEWEST]);
  const project = join(scratch(), "project.yaml");
  writeFileSync(project, resource("Project", "default", { kubernetes: upstreams.sources() }));
  // Where the demo could run a newer minor than the lab has, it is told which to take.
  const { version } = chooseVersion({ cgroupVersion: cgroupVersion(), containerdVersion: "" });
  const args = [
    "demo",
    "--kubernetes",
    `--with=${project}`,
    ...(version === NEWEST ? [] : [`--kubernetes-version=${NEWEST}`]),
  ];

  const child = spawn(process.execPath, [CLI, ...args, ...rest], { stdio: "inherit", cwd: process.env.INIT_CWD });
  // The demo cleans up when it is told to stop, and needs the upstreams no longer than that.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
  const [code] = await once(child, "exit");
  await upstreams.stop();
  if ((await globalSettings()) !== settings) throw new Error("a setting of this machine's kernel has changed");
  process.exitCode = code ?? 1;
}

const command = { up, down, serve, demo }[verb];
if (command === undefined || (command !== demo && rest.length !== 1)) {
  console.error(USAGE);
  process.exit(2);
}
await command().catch((error) => {
  console.error(`error: ${messageOf(error)}`);
  process.exit(1);
});
