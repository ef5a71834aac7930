import type { DriverContext, ProviderDriver } from "../driver.js";
import { isRemote } from "../hub-reach.js";
import { StaticBackend } from "./backend.js";

export function staticDriver({ store }: DriverContext): ProviderDriver {
  return {
    downloadsAgent: false,
    hasRemoteHosts: (spec) => Object.values(spec.static?.hosts ?? {}).some(({ address }) => isRemote(address)),
    open: async ({ provider, owner }) => new StaticBackend(store, provider.metadata.project, owner),
  };
}
