import { Swap } from "../../../../../libs/api/index.js";
import { type HostArea, unrecordedKeys } from "../area.js";
import { hostnameDriver } from "./hostname.js";
import { modulesDriver } from "./modules.js";
import { swapDriver } from "./swap.js";
import { sysctlsDriver } from "./sysctls.js";

export const hostnameArea: HostArea<string> = {
  pipeline: "software",
  createDrivers: (system) => [hostnameDriver(system)],
  onFailedTrial: "keep",
  baseline: {
    record: async ({ kernel }, declared, recorded) => (declared && !recorded ? kernel.hostname() : recorded),
    restore: (_system, declared, recorded) => declared || recorded,
  },
  leftovers: () => ({}),
};

export const swapArea: HostArea<Swap> = {
  pipeline: "software",
  createDrivers: (system) => [swapDriver(system)],
  onFailedTrial: "keep",
  baseline: {
    async record({ kernel }, declared, recorded) {
      if (declared === Swap.UNSPECIFIED || recorded !== Swap.UNSPECIFIED) return recorded;
      const devices = await kernel.activeSwap();
      return devices.length > 0 ? Swap.ENABLED : Swap.DISABLED;
    },
    restore: (_system, declared, recorded) => (declared === Swap.UNSPECIFIED ? recorded : declared),
  },
  leftovers: () => ({}),
};

export const modulesArea: HostArea<string[]> = {
  pipeline: "software",
  createDrivers: (system) => [modulesDriver(system)],
  onFailedTrial: "keep",
  baseline: "none",
  leftovers: () => ({}),
};

export const sysctlsArea: HostArea<Record<string, string>> = {
  pipeline: "software",
  createDrivers: (system) => [sysctlsDriver(system)],
  onFailedTrial: "revert",
  baseline: {
    async record({ kernel }, declared, recorded) {
      const sysctls = { ...recorded };
      for (const name of unrecordedKeys(declared, recorded)) sysctls[name] = (await kernel.sysctl(name)) ?? "";
      return sysctls;
    },
    restore(_system, declared, recorded) {
      const readable = Object.entries(recorded).filter(([, value]) => value !== "");
      return { ...Object.fromEntries(readable), ...declared };
    },
  },
  leftovers: () => ({}),
};
