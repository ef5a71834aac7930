import { messageOf } from "../../../../libs/base/errors.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../files/files.js";
import { OWN_FILE_HEADER, ownFileSteps } from "../files/own-files.js";
import type { Notes } from "../notes.js";
import type { Environment, PackageManager } from "../packages/manager.js";
import { addPackage } from "../packages/transaction.js";
import type { Kernel } from "./kernel.js";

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

  async function load(name: string, proxy: Environment): Promise<void> {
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
