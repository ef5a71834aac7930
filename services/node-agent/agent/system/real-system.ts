import { join } from "node:path";
import { RealAddressKeeper } from "../balancer/real-address-keeper.js";
import { RealApiProxy } from "../balancer/real-api-proxy.js";
import { RealBalancer } from "../balancer/real-balancer.js";
import { realContainerHost } from "../containers/container-host.js";
import { readFacts, readOs } from "../drivers/facts.js";
import { DiskFileStore } from "../drivers/files/disk.js";
import { KeptOnDisk } from "../drivers/files/kept-files.js";
import { kubeadmPauseTag } from "../drivers/files/sandbox-image.js";
import { PathWatcher } from "../drivers/files/watcher.js";
import { Nft } from "../drivers/firewall/nft.js";
import { openEachOnce } from "../drivers/host/backend.js";
import { linuxKernel } from "../drivers/host/kernel.js";
import { Notes } from "../drivers/host/notes.js";
import { Apt } from "../drivers/packages/apt/apt.js";
import { Dnf } from "../drivers/packages/dnf/dnf.js";
import { findStaleServices } from "../drivers/packages/replaced-files.js";
import { linuxRouting } from "../drivers/pod-network/routing.js";
import { realProbes } from "../drivers/probes/real-probes.js";
import { readJournal, Systemd } from "../drivers/services/systemd.js";
import type { HostSystem } from "./host-system.js";

/** Gives access to the host that this process runs on. Calling it changes nothing. */
export async function realSystem(
  stateDir: string,
  agentVersion: string,
): Promise<HostSystem & Readonly<{ files: DiskFileStore }>> {
  const services = new Systemd();
  const files = new DiskFileStore(stateDir);
  const { osFamily } = await readOs();

  return {
    packages: osFamily === "rhel" ? new Dnf(stateDir) : new Apt(),
    files,
    keptFiles: new KeptOnDisk(join(stateDir, "kept"), files),
    originals: new KeptOnDisk(join(stateDir, "originals"), files),
    services,
    probes: realProbes,
    filter: new Nft(services),
    kernel: linuxKernel,
    open: openEachOnce((backend) => backend.real(stateDir)),
    notes: await Notes.open(join(stateDir, "notes.json")),
    balancer: new RealBalancer(services),
    pauseTag: kubeadmPauseTag(),
    findStaleServices,
    routing: linuxRouting,
    addressKeeper: new RealAddressKeeper(services),
    apiProxy: new RealApiProxy(services),
    containers: realContainerHost(services),
    facts: () => readFacts(agentVersion),
    readLogs: readJournal,
    watch: (onChange) => new PathWatcher(onChange),
  };
}
