import type { ProviderDriver } from "../driver.js";

export function openTofuDriver(): ProviderDriver {
  return {
    downloadsAgent: true,
    hasRemoteHosts: () => true,
    open: () => Promise.reject(new Error("this type of provider is not finished")),
  };
}
