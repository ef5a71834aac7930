import { messageOf } from "../../../../../libs/base/errors.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../host/file-store.js";
import type { ProxyEnvironment } from "../host/installed-packages.js";
import type { Kernel } from "../host/kernel.js";
import type { Notes } from "../host/notes.js";
import { ownFileSteps } from "../host/own-files.js";
import type { PackageManager } from "../host/package-manager.js";
import { addPackage } from "../host/package-transaction.js";

export type KernelSystem = Readonly<{ kernel: Kernel; files: FileStore; notes: Notes }>;

const MODULES_FILE = "/etc/modules-load.d/oakum.conf";

export function listFileSteps(
  system: KernelSystem,
  area: string,
  path: string,
  lines: readonly string[],
): Promise<Step[]> {
  return ownFileSteps(
    system,
    area,
    lines.length > 0 ? [{ path, content: `${OWN_FILE_HEADER}${lines.join("\n")}\n` }] : [],
  );
}

export function modulesDriver(system: KernelSystem & Readonly<{ packages: PackageManager }>): Driver {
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
      const loads = (await kernel.missingModules(modules)).map(
        (name): Step => ({ action: "load", target: name, detail: "", apply: () => load(name, proxyEnvironment) }),
      );
      const steps = [...loads, ...(await listFileSteps(system, "module", MODULES_FILE, modules))];
      return { steps, watched: modules.length > 0 ? [MODULES_FILE] : [] };
    },
  };
}
