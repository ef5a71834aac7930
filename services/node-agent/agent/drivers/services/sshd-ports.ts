// The firewall refuses rules that close sshd's port. This is the other half: sshd may not move to a port that is
// closed.

import { basename, dirname } from "node:path";
import { FirewallState, type HostProfileSpec, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { namesIn } from "../../../../../libs/base/files.js";
import { SSH_RULE } from "../../../shared/firewall-rules.js";
import type { Driver, DriverPlan, Goal } from "../driver.js";
import { opens, type RulesByName } from "../firewall/open-ports.js";
import type { FileStore } from "../host/file-store.js";
import type { Notes } from "../host/notes.js";

export const SSH_SOCKET = "ssh.socket";

const MAIN_FILE = "/etc/ssh/sshd_config";
const DROP_IN_FOLDER = "/etc/ssh/sshd_config.d";
const DEFAULT_PORT = 22;
const LOOPBACK = /^(127\.|localhost|\[?::1(\]|$))/;

type SshdSystem = Readonly<{ files: FileStore; notes: Notes }>;

function isSshdFile(path: string): boolean {
  return path === MAIN_FILE || (dirname(path) === DROP_IN_FOLDER && basename(path).endsWith(".conf"));
}

function valuesOf(keyword: string, config: string): string[] {
  const lines = config.matchAll(new RegExp(`^[ \\t]*${keyword}[ \\t=]+"?([^\\s"#]+)`, "gim"));
  return [...lines].map(([, value = ""]) => value);
}

/** Returns the ports on which an sshd with this configuration takes connections from other hosts. */
export function sshdPortsIn(config: string): number[] {
  const named = valuesOf("Port", config).map(Number).filter(Number.isInteger);
  const ports = named.length > 0 ? named : [DEFAULT_PORT];
  const addresses = valuesOf("ListenAddress", config);
  if (addresses.length === 0) return [...new Set(ports)];
  const portsOf = (address: string): number[] => {
    const own = /^(?:\[.*\]|[^:]*):(\d+)$/.exec(address)?.[1];
    return own ? [Number(own)] : ports;
  };
  return [...new Set(addresses.filter((address) => !LOOPBACK.test(address)).flatMap(portsOf))];
}

/** Resolves to sshd's configuration as it will be once the `declared` files are in place. */
async function readConfig(files: FileStore, declared: HostProfileSpec["files"]): Promise<string> {
  async function textOf(path: string): Promise<string> {
    const file = entryOf(declared, path);
    if (file === undefined) return (await files.read(path))?.toString() ?? "";
    if (file.state === Presence.ABSENT) return "";
    // The text of a file with only blocks, lines or attributes is filled in where it is about to be written.
    return file.content ?? (await files.read(path))?.toString() ?? "";
  }

  const main = await textOf(MAIN_FILE);
  if (!valuesOf("Include", main).some((pattern) => pattern.includes("sshd_config.d"))) return main;
  const present = (await namesIn(DROP_IN_FOLDER)).map((name) => `${DROP_IN_FOLDER}/${name}`);
  const dropIns = [...new Set([...present, ...Object.keys(declared)])].filter(
    (path) => isSshdFile(path) && path !== MAIN_FILE,
  );
  return [main, ...(await Promise.all(dropIns.map(textOf)))].join("\n");
}

/** Returns the rules that the host will have, or undefined if they cannot shut sshd's clients out or are meant to. */
function rulesInForce(notes: Notes, { firewall }: HostProfileSpec): RulesByName | undefined {
  const confirmed = notes.values.firewall?.policy ? notes.values.firewall.allow : undefined;
  if (firewall === undefined) return confirmed;
  if (firewall.state === FirewallState.ABSENT || firewall.closeSsh) return undefined;
  // A node's rule for sshd has grown by the ports that it has been seen on.
  const seen = Object.hasOwn(firewall.allow, SSH_RULE) ? entryOf(confirmed ?? {}, SSH_RULE) : undefined;
  return seen ? { ...firewall.allow, [SSH_RULE]: seen } : firewall.allow;
}

async function refuseClosedPorts({ files, notes }: SshdSystem, { state }: Goal, plan: DriverPlan): Promise<DriverPlan> {
  const rules = rulesInForce(notes, state);
  const sshdSteps = plan.steps.filter(({ target, quiet }) => isSshdFile(target) && !quiet);
  if (rules === undefined || sshdSteps.length === 0) return plan;

  const before = sshdPortsIn(await readConfig(files, {}));
  const added = sshdPortsIn(await readConfig(files, state.files)).filter((port) => !before.includes(port));
  const closed = added.filter((port) => !opens(rules, { protocol: "tcp", port, program: "sshd" }));
  if (closed.length === 0) return plan;

  const message = `sshd would listen on port ${closed.join(", ")}, which the firewall closes; allow it, or set firewall.closeSsh`;
  return {
    ...plan,
    steps: plan.steps.filter((step) => !sshdSteps.includes(step)),
    blocked: [...(plan.blocked ?? []), ...sshdSteps.map(({ target }) => ({ target, message, needsCorrection: true }))],
  };
}

/** Guards the changes that the files driver makes to sshd's configuration. */
export function withSshdPortGuard(driver: Driver, system: SshdSystem): Driver {
  return {
    area: driver.area,
    async plan(goal): Promise<DriverPlan> {
      const plan = await driver.plan(goal);
      return goal.returning ? plan : refuseClosedPorts(system, goal, plan);
    },
  };
}

/** Returns the ports that the profile's own files give sshd with `Port`. */
export function declaredSshdPorts({ files }: HostProfileSpec): number[] {
  const config = Object.entries(files)
    .flatMap(([path, { content }]) => (isSshdFile(path) ? (content ?? "") : []))
    .join("\n");
  return valuesOf("Port", config).length > 0 ? sshdPortsIn(config) : [];
}

/** Resolves to false while a declared file of sshd waits for its permit, or has been refused. */
export async function areSshdFilesWritten({ files }: SshdSystem, state: HostProfileSpec): Promise<boolean> {
  return (await readConfig(files, {})) === (await readConfig(files, state.files));
}
