import { cgroupVersion } from "../../../libs/base/cgroups.js";
import { messageOf } from "../../../libs/base/errors.js";
import { run } from "../../../libs/base/programs.js";
import { debianSources } from "../../../libs/debian/sources.js";
import type { NodePlatform } from "../../../libs/model/kubernetes/support.js";
import { linuxKernel } from "../../../services/node-agent/agent/drivers/host/kernel.js";
import { canAsk, confirm, tell } from "../../output/terminal.js";
import { containerdOf } from "./kubernetes-version.js";
import { prepareForRealHosts } from "./system-packages.js";

/** A host cannot load it, and the provider does not, as it also changes how the machine's own bridges are filtered. */
async function ensureBridgeFilter(): Promise<void> {
  if ((await linuxKernel.missingModules(["br_netfilter"])).length === 0) return;
  const need = "Services need the kernel module br_netfilter, which this machine has not loaded";
  if (!canAsk()) throw new Error(`${need}; run \`modprobe br_netfilter\``);
  tell(`${need}. With it, the machine's firewall also sees the traffic on its own bridges.`);
  if (!(await confirm("Load it with modprobe?"))) throw new Error(`${need}; load it, or add --libvirt`);
  await run(["modprobe", "br_netfilter"]).catch((cause: unknown) => {
    throw new Error(`${need}, and it cannot be loaded: ${messageOf(cause)}`, { cause });
  });
}

/** Fails unless the `local` provider's hosts can be nodes here. Resolves to what they will run on. */
export async function prepareLocalNodes(dataDir: string, signal: AbortSignal): Promise<NodePlatform> {
  const obstacle = await prepareForRealHosts(dataDir);
  if (obstacle) throw new Error(`${obstacle}; for virtual machines instead, add --libvirt`);
  await ensureBridgeFilter();
  const [{ codename }] = await debianSources(signal);
  return { cgroupVersion: cgroupVersion(), containerdVersion: containerdOf(codename) };
}
