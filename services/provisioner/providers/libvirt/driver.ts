import { LibvirtSettings } from "../../../../libs/api/index.js";
import { LibvirtBackend } from "../../../../libs/backends/libvirt/libvirt.js";
import type { ProviderDriver } from "../driver.js";

/** The backend is in a library, because an agent also uses it for the virtual machines on its host. */
export function libvirtDriver(): ProviderDriver {
  return {
    downloadsAgent: true,
    hasRemoteHosts: () => true,
    open: async ({ provider, owner }) => new LibvirtBackend(provider.spec.libvirt ?? LibvirtSettings.create(), owner),
  };
}
