import { messageOf } from "../../../../../libs/base/errors.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import type { ProxyEnvironment } from "../host/installed-packages.js";
import { listFile, ownFileSteps } from "../host/own-files.js";
import { addPackage } from "../host/package-transaction.js";

const MODULES_FILE = "/etc/modules-load.d/oakum.conf";

/** Loads kernel modules now, and lists them for the next boot. It never unloads one. */
export function modulesDriver(system: BaseSystem): Driver {
  const { kernel, packages } = system;

  async function load(name: string, proxy: ProxyEnvironment): Promise<void> {
    try {
      await kernel.loadModule(name);
    } catch (error) {
      // Red Hat's cloud images leave out the package that has this module, and those which kube-proxy needs.
      const isLeftOut = name === "br_netfilter" && messageOf(error).includes("not found in directory");
      if (!isLeftOut || packages.extraModules === undefined) throw error;
      await addPackage(packages, packages.extraModules, proxy);
      await kernel.loadModule(name);
    }
  }

  return {
    area: "module",
    async plan({ state: { modules }, proxyEnvironment }): Promise<DriverPlan> {
      const missing = await kernel.missingModules(modules);
      const loads = missing.map(
        (name): Step => ({ action: "load", target: name, detail: "", apply: () => load(name, proxyEnvironment) }),
      );
      const fileSteps = await ownFileSteps(system, "module", listFile(MODULES_FILE, modules));
      return { steps: [...loads, ...fileSteps], watched: modules.length > 0 ? [MODULES_FILE] : [] };
    },
  };
}
