import type { HostFacts, LogQuery } from "../../../../libs/api/index.js";
import type { AddressKeeper } from "../balancer/address-keeper.js";
import type { BalancerPrograms } from "../balancer/programs.js";
import type { ContainerHost } from "../containers/container-host.js";
import type { Driver } from "../drivers/driver.js";
import { filesDriver } from "../drivers/files/files.js";
import type { KeptFiles } from "../drivers/files/kept-files.js";
import { originalsDriver } from "../drivers/files/originals.js";
import { proxyMigrationDriver } from "../drivers/files/proxy-migration.js";
import { type PauseTagSource, withSandboxImage } from "../drivers/files/sandbox-image.js";
import type { HubProbe } from "../drivers/firewall/confirmed-rules.js";
import { firewallDriver } from "../drivers/firewall/firewall.js";
import type { PacketFilter } from "../drivers/firewall/packet-filter.js";
import type { FileStore } from "../drivers/host/file-store.js";
import type { Kernel } from "../drivers/host/kernel.js";
import type { Notes } from "../drivers/host/notes.js";
import type { PackageManager } from "../drivers/host/package-manager.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";
import { hostnameDriver } from "../drivers/kernel/hostname.js";
import { modulesDriver } from "../drivers/kernel/settings.js";
import { swapDriver } from "../drivers/kernel/swap.js";
import { sysctlsDriver } from "../drivers/kernel/sysctls.js";
import { deadSourcesDriver } from "../drivers/packages/dead-sources.js";
import { awaitingPrograms } from "../drivers/packages/needed-programs.js";
import { packagesDriver } from "../drivers/packages/packages.js";
import { registriesDriver } from "../drivers/packages/registries.js";
import { repositoriesDriver } from "../drivers/packages/repositories.js";
import { type StaleServiceFinder, staleServicesDriver } from "../drivers/packages/stale-services.js";
import { updatesDriver } from "../drivers/packages/updates.js";
import { podNetworkDriver } from "../drivers/pod-network/pod-network.js";
import type { Routing } from "../drivers/pod-network/routing.js";
import { type ProbeRunner, probesDriver } from "../drivers/probes/probes.js";
import { servicesDriver } from "../drivers/services/services.js";
import { withSshdPortGuard } from "../drivers/services/sshd-ports.js";
import type { Accounts } from "../drivers/users/account-store.js";
import { usersDriver } from "../drivers/users/users.js";

/** Everything that drivers touch, real or simulated. */
export type HostSystem = Readonly<{
  packages: PackageManager;
  files: FileStore;
  keptFiles: KeptFiles;
  services: ServiceManager;
  probes: ProbeRunner;
  filter: PacketFilter;
  kernel: Kernel;
  accounts: Accounts;
  notes: Notes;
  balancer: BalancerPrograms;
  containers: ContainerHost;
  /** A simulated host has none of these. */
  pauseTag?: PauseTagSource;
  originals?: KeptFiles;
  findStaleServices?: StaleServiceFinder;
  routing?: Routing;
  addressKeeper?: AddressKeeper;
  facts(): Promise<HostFacts>;
  readLogs(query: LogQuery): Promise<string>;
  /** Reports changes of the paths that it was last given. `follow` resolves to whether any folder is new to it. */
  watch(onChange: () => void): Readonly<{ follow(paths: readonly string[]): Promise<boolean> }>;
}>;

function profileFilesDriver(system: HostSystem): Driver {
  const driver = withSshdPortGuard(filesDriver(system), system);
  return system.pauseTag ? withSandboxImage(driver, system.files, system.pauseTag) : driver;
}

export type LaneName = "firewall" | "software";

/**
 * Drivers in one lane run in order. The firewall and the pod network have their own, so that no slow install can delay them.
 * Without `probeHub`, new firewall rules are kept untried.
 */
export function lanesOf(system: HostSystem, probeHub?: HubProbe): Record<LaneName, Driver[]> {
  const software = [
    hostnameDriver,
    swapDriver,
    repositoriesDriver,
    packagesDriver,
    modulesDriver,
    sysctlsDriver,
    usersDriver,
    registriesDriver,
    proxyMigrationDriver,
    originalsDriver,
    profileFilesDriver,
    servicesDriver,
    probesDriver,
    updatesDriver,
    deadSourcesDriver,
    staleServicesDriver,
  ];
  const firewall = [firewallDriver(system, probeHub), podNetworkDriver(system)];
  return {
    firewall: firewall.map((driver) => awaitingPrograms(driver, system.packages)),
    software: software.map((driver) => driver(system)),
  };
}
