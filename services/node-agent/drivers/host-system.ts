import type { HostFacts } from "../../../libs/api/index.js";
import type { Driver } from "./driver.js";
import { type FileStore, filesDriver } from "./files/files.js";
import { firewallDriver, type PacketFilter } from "./firewall/firewall.js";
import type { Notes } from "./notes.js";
import { type PackageManager, packagesDriver } from "./packages/packages.js";
import { type ServiceManager, servicesDriver } from "./services/services.js";

/** Everything that drivers touch, real or simulated. */
export type HostSystem = Readonly<{
  packages: PackageManager;
  files: FileStore;
  services: ServiceManager;
  filter: PacketFilter;
  notes: Notes;
  facts(): Promise<HostFacts>;
}>;

/** Drivers in one lane run in order. The firewall has its own, so that no slow install can delay it. */
export function lanesOf({
  packages,
  files,
  services,
  filter,
  notes,
}: HostSystem): Record<"firewall" | "software", Driver[]> {
  return {
    firewall: [firewallDriver(filter, notes)],
    software: [packagesDriver(packages, notes), filesDriver(files, notes), servicesDriver(services, notes)],
  };
}
