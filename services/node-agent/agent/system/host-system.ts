import type { HostFacts, LogQuery } from "../../../../libs/api/index.js";
import type { AddressKeeper } from "../balancer/address-keeper.js";
import type { ApiProxy } from "../balancer/api-proxy.js";
import type { BalancerPrograms } from "../balancer/programs.js";
import type { ContainerHost } from "../containers/container-host.js";
import type { KeptFiles } from "../drivers/files/kept-files.js";
import type { PauseTagSource } from "../drivers/files/sandbox-image.js";
import type { PacketFilter } from "../drivers/firewall/packet-filter.js";
import type { BaseSystem } from "../drivers/host/base-system.js";
import type { StaleServiceFinder } from "../drivers/packages/stale-services.js";
import type { Routing } from "../drivers/pod-network/routing.js";
import type { ProbeRunner } from "../drivers/probes/probes.js";

/** Everything that the agent touches on a host, real or simulated. */
export type HostSystem = BaseSystem &
  Readonly<{
    /** The copies of files that a trial needs in order to roll back. */
    keptFiles: KeptFiles;
    probes: ProbeRunner;
    filter: PacketFilter;
    balancer: BalancerPrograms;
    containers: ContainerHost;
    facts(): Promise<HostFacts>;
    readLogs(query: LogQuery): Promise<string>;
    /**
     * Returns a watcher that calls `onChange` for the paths that `follow` was last given. `follow` resolves to whether
     * it has begun to watch a new folder.
     */
    watch(onChange: () => void): Readonly<{ follow(paths: readonly string[]): Promise<boolean> }>;

    // A simulated host has none of the following.
    pauseTag?: PauseTagSource;
    /** The copies of files that are put back when a lent host is given back. */
    originals?: KeptFiles;
    findStaleServices?: StaleServiceFinder;
    routing?: Routing;
    addressKeeper?: AddressKeeper;
    apiProxy?: ApiProxy;
  }>;
