import type { HostFacts, LogQuery } from "../../../libs/api/index.js";
import type { AddressKeeper } from "../balancer/api-address.js";
import type { BalancerPrograms } from "../balancer/balancer.js";
import type { ContainerHost } from "../containers/runtimes.js";
import type { Driver } from "./driver.js";
import { type FileStore, filesDriver } from "./files/files.js";
import type { KeptFiles } from "./files/kept-files.js";
import { originalsDriver } from "./files/originals.js";
import { proxyMigrationDriver } from "./files/proxy-migration.js";
import { type PauseTagSource, withSandboxImage } from "./files/sandbox-image.js";
import type { HubProbe } from "./firewall/confirmed-rules.js";
import { firewallDriver, type PacketFilter } from "./firewall/firewall.js";
import { hostnameDriver } from "./kernel/hostname.js";
import type { Kernel } from "./kernel/kernel.js";
import { modulesDriver } from "./kernel/settings.js";
import { swapDriver } from "./kernel/swap.js";
import { sysctlsDriver } from "./kernel/sysctls.js";
import type { Notes } from "./notes.js";
import { deadSourcesDriver } from "./packages/dead-sources.js";
import type { PackageManager } from "./packages/manager.js";
import { awaitingPrograms } from "./packages/needed-programs.js";
import { packagesDriver } from "./packages/packages.js";
import { registriesDriver } from "./packages/registries.js";
import { repositoriesDriver } from "./packages/repositories.js";
import { type StaleServiceFinder, staleServicesDriver } from "./packages/stale-services.js";
import { updatesDriver } from "./packages/updates.js";
import { podNetworkDriver } from "./pod-network/pod-network.js";
import type { Routing } from "./pod-network/routing.js";
import { type ProbeRunner, probesDriver } from "./probes/probes.js";
import { type ServiceManager, servicesDriver } from "./services/services.js";
import { withSshdPortGuard } from "./services/sshd-ports.js";
import type { Accounts } from "./users/account-store.js";
import { usersDriver } from "./users/users.js";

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
