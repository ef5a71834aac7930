import { cgroupVersion } from "../../../libs/base/cgroups.js";
import { messageOf } from "../../../libs/base/errors.js";
import { run } from "../../../libs/base/programs.js";
import { debianSources } from "../../../libs/debian/sources.js";
import type { NodePlatform } from "../../../libs/model/kubernetes/support.js";
import { linuxKernel } from "../../../services/node-agent/agent/drivers/host/kernel.js";
import { canAsk, confirm } from "../../output/prompts.js";
import { printNote } from "../../output/terminal.js";
import { containerdVersionOf } from "./kubernetes-version.js";
import { prepareForRealHosts } from "./system-packages.js";

/**
 * Loads the module br_netfilter, with the user's consent. A local host cannot load it. The provider does not load it
 * either, because the module also changes how this machine's own bridges are filtered.
 */
async function ensureBridgeFilter(): Promise<void> {
  const missing = await linuxKernel.missingModules(["br_netfilter"]);
  if (missing.length === 0) return;

  const problem = "Services need the kernel module br_netfilter, which this machine has not loaded";
  if (!canAsk()) throw new Error(`${problem}; run \`modprobe br_netfilter\``);
  printNote(`${problem}. With it, the machine's firewall also sees the traffic on its own bridges.`);
  if (!(await confirm("Load it with modprobe?"))) throw new Error(`${problem}; load it, or add --libvirt`);

  await run(["modprobe", "br_netfilter"]).catch((cause: unknown) => {
    throw new Error(`${problem}, and it cannot be loaded: ${messageOf(cause)}`, { cause });
  });
}

/**
 * Fails unless the `local` provider's hosts can be Kubernetes nodes here. Resolves to the platform that they will have.
 */
export async function prepareLocalNodes(dataDir: string, signal: AbortSignal): Promise<NodePlatform> {
  const obstacle = await prepareForRealHosts(dataDir);
  if (obstacle) throw new Error(`${obstacle}; for virtual machines instead, add --libvirt`);
  await ensureBridgeFilter();

  const [{ codename }] = await debianSources(signal);
  return { cgroupVersion: cgroupVersion(), containerdVersion: containerdVersionOf(codename) };
}
