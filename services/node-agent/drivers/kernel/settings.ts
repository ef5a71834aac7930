import type { HostProfileSpec } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../files/files.js";
import { OWN_FILE_HEADER, ownFileSteps } from "../files/own-files.js";
import type { Notes } from "../notes.js";
import type { Environment, PackageManager } from "../packages/manager.js";
import type { Kernel } from "./kernel.js";

export type KernelSystem = Readonly<{ kernel: Kernel; files: FileStore; notes: Notes }>;

/** Named to sort after 99-sysctl.conf, which is /etc/sysctl.conf, as the last file wins. */
const SYSCTL_FILE = "/etc/sysctl.d/99-zz-oakum.conf";
const MODULES_FILE = "/etc/modules-load.d/oakum.conf";

function listFileSteps(system: KernelSystem, area: string, path: string, lines: readonly string[]): Promise<Step[]> {
  return ownFileSteps(
    system,
    area,
    lines.length > 0 ? [{ path, content: `${OWN_FILE_HEADER}${lines.join("\n")}\n` }] : [],
  );
}

export function sysctlsDriver(system: KernelSystem): Driver {
  const { kernel } = system;
  return {
    area: "sysctl",
    async plan({ state }): Promise<DriverPlan> {
      const wanted = sortedEntries(state.sysctls);
      const steps: Step[] = [];
      for (const [name, value] of wanted) {
        const have = await kernel.sysctl(name);
        const apply = (): Promise<void> => kernel.setSysctl(name, value);
        const waves = (of: HostProfileSpec): unknown => entryOf(of.sysctls, name);
        if (have !== value)
          steps.push({ action: "set", target: name, detail: `${have ?? "missing"} → ${value}`, waves, apply });
      }
      const lines = wanted.map(([name, value]) => `${name} = ${value}`);
      // The file waits too, or a reboot would bring a host a value that has not had its trial.
      const fileSteps = await listFileSteps(system, "sysctl", SYSCTL_FILE, lines);
      steps.push(...fileSteps.map((step): Step => (step.quiet ? step : { ...step, waves: (of) => of.sysctls })));
      return { steps, watched: lines.length > 0 ? [SYSCTL_FILE] : [] };
    },
  };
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
      await packages.install([{ name: packages.extraModules, version: "" }], proxy);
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
