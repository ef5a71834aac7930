// Leaves a released node with what it would have if it had been set up by kubeadm's own instructions.
import { type Repository, Swap } from "../../../../../libs/api/index.js";
import { kubernetesRepository, repositoryName } from "../../../../../libs/model/kubernetes/package-sources.js";
import { PACKAGE_SLOTS } from "../../../../../libs/model/profile/slots.js";
import { keyPathOf } from "../../drivers/packages/repository-keys.js";
import { readSigningKeys } from "../../drivers/packages/signing-keys.js";
import { ownRepository, type SoftwareContext } from "./check-packages.js";

const APT_SOURCE = "/etc/apt/sources.list.d/kubernetes.list";
const APT_KEY = "/etc/apt/keyrings/kubernetes-apt-keyring.asc";
const DNF_SOURCE = "/etc/yum.repos.d/kubernetes.repo";
const DNF_KEY = "/etc/pki/rpm-gpg/kubernetes.asc";
const NO_SWAP = "/etc/systemd/system/swap.d/kubernetes-node.conf";

function writeLines({ system }: SoftwareContext, path: string, lines: readonly string[]): Promise<void> {
  return system.files.write(path, { content: `${lines.join("\n")}\n`, mode: 0o644, owner: "root", group: "root" });
}

/** The agent removes its own files for these settings with the node's profile, and the next boot would lack them. */
async function keepKernelSettings(context: SoftwareContext): Promise<void> {
  const { sysctls, modules, swap } = context.state;
  const forwarding = Object.entries(sysctls).flatMap(([name, value]) =>
    /^net\.ipv[46]\..*forward/.test(name) ? `${name} = ${value}` : [],
  );
  if (forwarding.length > 0) await writeLines(context, "/etc/sysctl.d/kubernetes-node.conf", forwarding);
  if (modules.length > 0) await writeLines(context, "/etc/modules-load.d/kubernetes-node.conf", modules);
  if (swap === Swap.DISABLED) {
    const note = "# The kubelet does not start with swap. Remove this file to have swap again.";
    await writeLines(context, NO_SWAP, [note, "[Unit]", `ConditionPathExists=!${NO_SWAP}`]);
  }
}

async function writeAptSource(
  context: SoftwareContext,
  { url }: Repository,
  key: string,
  notes: string[],
): Promise<void> {
  await writeLines(context, APT_KEY, [key.trimEnd()]);
  await writeLines(context, APT_SOURCE, [...notes, `deb [signed-by=${APT_KEY}] ${url} /`]);
}

async function writeDnfSource(
  context: SoftwareContext,
  { url }: Repository,
  key: string,
  notes: string[],
): Promise<void> {
  const excluded = [...PACKAGE_SLOTS, "cri-tools", "kubernetes-cni"].join(" ");
  const settings = [`baseurl=${url}`, "enabled=1", "gpgcheck=1", `gpgkey=file://${DNF_KEY}`, `exclude=${excluded}`];
  await writeLines(context, DNF_KEY, [key.trimEnd()]);
  await writeLines(context, DNF_SOURCE, [...notes, "[kubernetes]", "name=Kubernetes", ...settings]);
}

/**
 * Leaves the node with a package source for its minor, its package holds and its kernel settings, in a form that the
 * agent does not remove. It downloads nothing. Resolves to what is left for the administrator to do, if anything.
 */
export async function restoreUpstreamSources(context: SoftwareContext): Promise<string> {
  const { system, state } = context;
  const { remote } = system.packages;
  const own = ownRepository(state);
  const version = state.packages.kubelet?.version ?? "";
  await keepKernelSettings(context);
  // From here on, the holds count as an administrator's.
  await system.notes.remove("heldPackages", PACKAGE_SLOTS);
  if (remote === undefined || own === undefined) return "";

  const name = repositoryName(version);
  const upstream = kubernetesRepository({}, version, remote.format);
  const isDeb = remote.format === "deb";
  const path = isDeb ? APT_SOURCE : DNF_SOURCE;
  const keyPath = isDeb ? APT_KEY : DNF_KEY;
  const key = own.key ? Buffer.from(own.key) : await system.files.read(keyPathOf(system.packages, name, own));
  if (key === undefined || (await remote.isListed(upstream.url))) return "";

  const hasUpstreamKey = readSigningKeys(key).some(({ fingerprint }) => fingerprint === upstream.keyFingerprint);
  const source = hasUpstreamKey ? upstream : own;
  const advice = `For upstream's packages, use ${upstream.url} here, and save ${upstream.keyUrl} as ${keyPath}`;
  if (!(await remote.isListed(source.url))) {
    const write = isDeb ? writeAptSource : writeDnfSource;
    await write(context, source, key.toString(), hasUpstreamKey ? [] : [`# ${advice}`]);
  }
  await system.files.remove(system.packages.sourceFile(name, own, "").path);
  if (hasUpstreamKey) return "";
  return `the mirror stays in use, as the host lacks upstream's key; ${path} says how to change that`;
}
