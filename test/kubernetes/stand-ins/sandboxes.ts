// A sandbox is a pod's network and processes. It is recorded in a file, so it outlives the kubelet.
import { randomBytes } from "node:crypto";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { run, tryRun } from "../../../libs/base/programs.js";
import { callPlugins, podNetwork } from "./cni.js";
import { LAB_FOLDER } from "./places.js";

const FOLDER = "/run/sandboxes";
const LONGEST_STOP_S = 5;

export const folderOf = ({ id }) => `${FOLDER}/${id}`;

const quoted = (text) => `'${String(text).replaceAll("'", "'\\''")}'`;

/** Undefined while the container runs. systemd leaves a signal's name if that ended it. */
export function exitCodeOf(sandbox, name) {
  const path = `${folderOf(sandbox)}/${name}.exit`;
  if (lstatSync(path, { throwIfNoEntry: false })) return Number(/^\d+$/.exec(readlinkSync(path))?.[0] ?? 137);
  return sandbox.containers[name].isStarted ? undefined : 128;
}

export function listSandboxes() {
  return (existsSync(FOLDER) ? readdirSync(FOLDER) : []).flatMap((id) => {
    try {
      return JSON.parse(readFileSync(`${FOLDER}/${id}/record`, "utf8"));
    } catch {
      return [];
    }
  });
}

function save(sandbox) {
  mkdirSync(folderOf(sandbox), { recursive: true });
  writeFileSync(`${folderOf(sandbox)}/draft`, JSON.stringify(sandbox));
  renameSync(`${folderOf(sandbox)}/draft`, `${folderOf(sandbox)}/record`);
}

export async function createSandbox({ metadata, spec }, isStatic) {
  const id = randomBytes(6).toString("hex");
  const { uid, name, namespace } = metadata;
  const sandbox = { id, uid, name, namespace, isStatic, containers: {} };
  if (!spec.hostNetwork) {
    sandbox.network = podNetwork();
    if (!sandbox.network) throw new Error("cni plugin not initialized");
    try {
      await run(["ip", "netns", "add", id]);
      await run(["nsenter", `--net=/run/netns/${id}`, "ip", "link", "set", "lo", "up"]);
      sandbox.wiring = await callPlugins("ADD", sandbox.network, id);
    } catch (error) {
      await removeSandbox(sandbox);
      throw error;
    }
  }
  save(sandbox);
  return sandbox;
}

export async function removeSandbox(sandbox) {
  const units = Object.values(sandbox.containers).map(({ unit }) => unit);
  if (units.length > 0) await tryRun(["systemctl", "stop", ...units]);
  if (sandbox.network) {
    await callPlugins("DEL", sandbox.network, sandbox.id, sandbox.wiring).catch(() => {});
    await tryRun(["ip", "netns", "delete", sandbox.id]);
  }
  rmSync(folderOf(sandbox), { recursive: true, force: true });
}

/** Of the host's files it sees the programs and its volumes. /proc is bound, so what is read-only there stays so. */
function startScript(root, { argv, env, mounts, workingDir = "/" }, logPath) {
  const system = ["/usr", "/proc", "/sys", "/dev", "/etc/alternatives", "/etc/hosts", LAB_FOLDER];
  const binds = [...system.map((path) => ({ from: path, to: path })), ...mounts].flatMap(({ from, to, readOnly }) => {
    const [source, target] = [quoted(from), quoted(root + to)];
    return [
      `if [ -d ${source} ]; then mkdir -p ${target}; else mkdir -p "$(dirname ${target})"; touch ${target}; fi`,
      `mount --rbind ${readOnly ? "-o ro " : ""}${source} ${target}`,
    ];
  });
  const variables = Object.entries({ PATH: "/usr/sbin:/usr/bin", ...env }).map((pair) => pair.join("="));
  const command = ["env", "-i", ...variables, "/usr/bin/unshare", `--root=${root}`, `--wd=${workingDir}`, ...argv];
  const log = `printf '%(%FT%T)T.000000000Z stdout F %s\\n' -1 "$line" >&3; printf '%s\\n' "$line"`;
  return [
    `set -e -o pipefail; mkdir -p ${root}/tmp; for name in bin sbin lib lib64; do ln -sfn usr/$name ${root}/$name; done`,
    ...binds,
    // A program that the image lacks leaves an empty log.
    `exec 3>${quoted(logPath)}; [ -x ${quoted(argv[0])} ] || exit 128; trap : TERM`,
    `${command.map(quoted).join(" ")} 2>&1 3>&- | { trap '' TERM; while IFS= read -r line; do ${log}; done; }\n`,
  ].join("\n");
}

export async function startContainer(sandbox, name, process, graceS = 30) {
  const [script, unit] = [`${folderOf(sandbox)}/${name}.sh`, `pod-${sandbox.name}-${name}-${sandbox.id}.service`];
  const exit = `${folderOf(sandbox)}/${name}.exit`;
  mkdirSync(process.logFolder, { recursive: true });
  const restarts = (sandbox.containers[name]?.restarts ?? -1) + 1;
  const logPath = `${process.logFolder}/${restarts}.log`;
  writeFileSync(script, startScript(`${folderOf(sandbox)}/${name}.root`, process, logPath));
  const earlier = sandbox.containers[name];
  if (earlier && !earlier.isStarted) await tryRun(["systemctl", "stop", unit]);
  rmSync(exit, { force: true });
  // Recorded first, so that a kubelet that is stopped here leaves no process that nobody knows of.
  sandbox.containers[name] = { unit, restarts, startedAt: new Date().toISOString() };
  save(sandbox);
  await run([
    ...["systemd-run", "--collect", `--unit=${unit}`, `--property=SyslogIdentifier=${name}`],
    `--property=TimeoutStopSec=${Math.max(1, Math.min(graceS, LONGEST_STOP_S))}`,
    `--property=ExecStopPost=ln -s $EXIT_STATUS ${exit}`,
    ...(sandbox.network ? ["nsenter", `--net=/run/netns/${sandbox.id}`] : []),
    ...["unshare", "--mount", "bash", script],
  ]);
  sandbox.containers[name].isStarted = true;
  save(sandbox);
}
