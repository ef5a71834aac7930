import { LxdSettings } from "../../../../libs/api/index.js";
import { LxdBackend } from "../../../../libs/backends/lxd/lxd.js";
import type { ProviderDriver } from "../driver.js";

/** The backend is in a library, because an agent also uses it for the containers on its host. */
export function lxdDriver(): ProviderDriver {
  return {
    downloadsAgent: true,
    hasRemoteHosts: () => true,
    async open({ provider, owner, readSecret }) {
      const settings = provider.spec.lxd ?? LxdSettings.create();
      const clientKey = settings.clientKey && (await readSecret(settings.clientKey));
      return new LxdBackend(settings, owner, clientKey);
    },
  };
}
