import { existsSync } from "node:fs";
import { LibvirtSettings, LxdSettings, type NetworkInterface, type NewBridge } from "../../../../libs/api/index.js";
import type { HubProbe } from "../drivers/host/hub-probe.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";
import { buildBridge } from "./bridges.js";
import { interfacesOf, readLinks } from "./links.js";
import { Nspawn } from "./nspawn.js";
import type { ContainerRuntime } from "./runtime.js";

/** What a host's agent needs in order to run containers. */
export interface ContainerHost {
  /** Resolves to undefined if the host lacks the programs for this type of container. */
  runtime(type: string, owner: string): Promise<ContainerRuntime | undefined>;
  observeNetwork(): Promise<NetworkInterface[]>;
  buildBridge(bridge: NewBridge, delayMs: number, probeHub: HubProbe): Promise<void>;
}

const LXD_SOCKETS = ["/var/snap/lxd/common/lxd/unix.socket", "/var/lib/lxd/unix.socket"];

export function realContainerHost(services: ServiceManager): ContainerHost {
  return {
    buildBridge,
    observeNetwork: async () => interfacesOf(await readLinks()),
    async runtime(type, owner) {
      const address = LXD_SOCKETS.find(existsSync);
      if (type === "lxd" && address) {
        const { LxdBackend } = await import("../../../../libs/backends/lxd/lxd.js");
        return new LxdBackend(
          LxdSettings.fromPartial({ address, project: "default", pool: "default", profiles: ["default"] }),
          owner,
        );
      }
      if (type === "kvm" && existsSync("/dev/kvm")) {
        const { LibvirtBackend } = await import("../../../../libs/backends/libvirt/libvirt.js");
        return new LibvirtBackend(
          LibvirtSettings.fromPartial({ uri: "qemu:///system", acceleration: true, folder: "/var/lib/libvirt/images" }),
          owner,
        );
      }
      return type === "nspawn" && services.available() ? new Nspawn(services) : undefined;
    },
  };
}

/** A simulated host can run no containers. */
export const noContainers: ContainerHost = {
  runtime: async () => undefined,
  observeNetwork: async () => [],
  buildBridge: () => Promise.reject(new Error("a simulated host has no network")),
};
