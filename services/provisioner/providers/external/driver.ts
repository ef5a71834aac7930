import { ExternalSettings } from "../../../../libs/api/index.js";
import type { DriverContext, ProviderDriver } from "../driver.js";
import { isRemote } from "../hub-reach.js";
import { ExternalBackend } from "./backend.js";

export function externalDriver({ peers }: DriverContext): ProviderDriver {
  return {
    downloadsAgent: false,
    // A server on this machine may start its instances here too, so it gets the benefit of the doubt.
    hasRemoteHosts: (spec) => isRemote(spec.external?.address ?? ""),
    async open({ provider, owner, readSecret }) {
      const external = provider.spec.external ?? ExternalSettings.create();
      const settings = { ...external.settings };
      for (const [name, key] of Object.entries(external.secrets)) settings[name] = await readSecret(key);
      return new ExternalBackend(external, peers.credentials, { owner, settings });
    },
  };
}
