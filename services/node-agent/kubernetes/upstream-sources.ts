// What a released node needs in order to go on as if it had been set up by kubeadm's own instructions.
import { type Repository, Swap } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { kubernetesRepository, repositoryName } from "../../../libs/kubernetes/package-sources.js";
import { PACKAGE_SLOTS } from "../../../libs/profiles/slots.js";
import type { Remote } from "../drivers/packages/manager.js";
import { fetchKey, keyPathOf } from "../drivers/packages/repositories.js";
import { readSigningKeys } from "../drivers/packages/signing-keys.js";
import { ownRepository, type SoftwareContext } from "./check-packages.js";

const APT_SOURCE = "/etc/apt/sources.list.d/kubernetes.list";
const APT_KEY = "/etc/apt/keyrings/kubernetes-apt-keyring.asc";
const DNF_SOURCE = "/etc/yum.repos.d/kubernetes.repo";
const NO_SWAP = "/etc/systemd/system/swap.d/kubernetes-node.conf";

function put({ system }: SoftwareContext, path: string, lines: readonly string[]): Promise<void> {
  return system.files.write(path, { content: `${lines.join("\n")}\n`, mode: 0o644, owner: "root", group: "root" });
}

/** The agent removes its own files for these when the node's profile goes, and the next boot would miss them. */
async function keepKernelSettings(context: SoftwareContext): Promise<void> {
  const { sysctls, modules, swap } = context.state;
  const forwarding = Object.entries(sysctls).flatMap(([name, value]) =>
    /^net\.ipv[46]\..*forward/.test(name) ? `${name} = ${value}` : [],
  );
  if (forwarding.length > 0) await put(context, "/etc/sysctl.d/kubernetes-node.conf", forwarding);
  if (modules.length > 0) await put(context, "/etc/modules-load.d/kubernetes-node.conf", modules);
  if (swap === Swap.DISABLED) {
    const note = "# The kubelet does not start with swap. Remove this file to have swap again.";
    await put(context, NO_SWAP, [note, "[Unit]", `ConditionPathExists=!${NO_SWAP}`]);
  }
}

async function restoreApt(
  context: SoftwareContext,
  remote: Remote,
  own: Repository,
  upstream: Repository,
): Promise<string> {
  const { system, state, proxyEnvironment } = context;
  if (await remote.isListed(upstream.url)) return "";
  const name = repositoryName(state.packages.kubelet?.version ?? "");
  const entry = `deb [signed-by=${APT_KEY}] ${upstream.url} /`;
  const atHand = await system.files.read(keyPathOf(system.packages, name, own));
  const isUpstreams =
    atHand &&
    readSigningKeys(atHand)
      .map((key) => key.fingerprint)
      .join() === upstream.keyFingerprint;
  try {
    await put(context, APT_KEY, [isUpstreams ? String(atHand) : await fetchKey(remote, upstream, proxyEnvironment)]);
  } catch (error) {
    // With no key, the entry would fail every `apt update`.
    await put(context, APT_SOURCE, [`# Save ${upstream.keyUrl} as ${APT_KEY}, then enable this:`, `# ${entry}`]);
    return `${APT_SOURCE} is commented out, and says how to enable it: ${messageOf(error)}`;
  }
  await put(context, APT_SOURCE, [entry]);
  // apt refuses two entries of one repository.
  if (own.url === upstream.url) await system.files.remove(system.packages.sourceFile(name, own, "").path);
  return "";
}

/**
 * Leaves upstream's source for the node's minor, its holds and its kernel settings, in a form that the agent does
 * not take back. Resolves to what is left for the administrator to do, if anything.
 */
export async function restoreUpstreamSources(context: SoftwareContext): Promise<string> {
  const [{ remote }, own] = [context.system.packages, ownRepository(context.state)];
  await keepKernelSettings(context);
  // From here on, the holds count as an administrator's.
  await context.system.notes.remove("heldPackages", PACKAGE_SLOTS);
  if (remote === undefined || own === undefined) return "";
  const upstream = kubernetesRepository({}, context.state.packages.kubelet?.version ?? "", remote.format);
  if (remote.format === "deb") return restoreApt(context, remote, own, upstream);
  const excluded = [...PACKAGE_SLOTS, "cri-tools", "kubernetes-cni"].join(" ");
  const settings = [`baseurl=${upstream.url}`, "enabled=1", "gpgcheck=1", `gpgkey=${upstream.keyUrl}`];
  await put(context, DNF_SOURCE, ["[kubernetes]", "name=Kubernetes", ...settings, `exclude=${excluded}`]);
  return "";
}
