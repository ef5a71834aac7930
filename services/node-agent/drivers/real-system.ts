import { join } from "node:path";
import { RealAddressKeeper } from "../balancer/real-address-keeper.js";
import { RealBalancer } from "../balancer/real-balancer.js";
import { realContainerHost } from "../containers/runtimes.js";
import { readFacts, readOs } from "./facts.js";
import { Disk } from "./files/disk.js";
import { KeptOnDisk } from "./files/kept-files.js";
import { kubeadmPauseTag } from "./files/sandbox-image.js";
import { PathWatcher } from "./files/watcher.js";
import { Nft } from "./firewall/nft.js";
import type { HostSystem } from "./host-system.js";
import { linuxKernel } from "./kernel/kernel.js";
import { Notes } from "./notes.js";
import { Apt } from "./packages/apt.js";
import { Dnf } from "./packages/dnf/dnf.js";
import { findStaleServices } from "./packages/replaced-files.js";
import { linuxRouting } from "./pod-network/routing.js";
import { realProbes } from "./probes/real-probes.js";
import { readJournal, Systemd } from "./services/systemd.js";
import { localAccounts } from "./users/accounts.js";

/** The machine that this process runs on. Making it changes nothing. */
export async function realSystem(
  stateDir: string,
  agentVersion: string,
): Promise<HostSystem & Readonly<{ files: Disk }>> {
  const services = new Systemd();
  const files = new Disk(stateDir);
  return {
    packages: (await readOs()).osFamily === "rhel" ? new Dnf(stateDir) : new Apt(),
    files,
    keptFiles: new KeptOnDisk(join(stateDir, "kept"), files),
    originals: new KeptOnDisk(join(stateDir, "originals"), files),
    services,
    probes: realProbes,
    filter: new Nft(services),
    kernel: linuxKernel,
    accounts: localAccounts,
    notes: await Notes.open(join(stateDir, "notes.json")),
    balancer: new RealBalancer(services),
    pauseTag: kubeadmPauseTag(),
    findStaleServices,
    routing: linuxRouting,
    addressKeeper: new RealAddressKeeper(services),
    containers: realContainerHost(services),
    facts: () => readFacts(agentVersion),
    readLogs: readJournal,
    watch: (onChange) => new PathWatcher(onChange),
  };
}
