import { Swap } from "../../../../../libs/api/index.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import { bootUnit, UNIT_FOLDER, unitFileSteps } from "../host/boot-unit.js";
import type { ServiceManager } from "../host/service-manager.js";
import type { KernelSystem } from "./settings.js";

/** fstab is never edited: taking these files away gives the host back exactly the swap that it had. */
export const KEEP_OFF = [
  {
    // It applies to every swap unit: those from fstab, zram-generator and the partition table, and hand-written ones.
    path: `${UNIT_FOLDER}/swap.d/oakum.conf`,
    content: `${OWN_FILE_HEADER}[Unit]\nConditionPathExists=!${UNIT_FOLDER}/swap.d/oakum.conf\n`,
  },
  ...bootUnit(
    "oakum-swapoff",
    `[Unit]
Description=Turn off swap that was turned on without a swap unit
ConditionVirtualization=!container
DefaultDependencies=no
After=swap.target zramswap.service zram-config.service dphys-swapfile.service
Before=kubelet.service

[Service]
Type=oneshot
ExecStart=swapoff --all
`,
  ),
];

export function swapDriver(system: KernelSystem & Readonly<{ services: ServiceManager }>): Driver {
  const { kernel } = system;
  return {
    area: "swap",
    async plan({ state: { swap } }): Promise<DriverPlan> {
      const files = swap === Swap.DISABLED ? KEEP_OFF : [];
      const steps = await unitFileSteps(system, "swap", files);
      if (swap === Swap.UNSPECIFIED) return { steps };

      const active = await kernel.activeSwap();
      const on = swap === Swap.ENABLED;
      const change: Step = {
        action: on ? "enable" : "disable",
        target: "*",
        detail: active.join(", "),
        disruption: (state) => state.swap,
        async apply(): Promise<void> {
          await kernel.setSwap(on);
          if (!on || (await kernel.activeSwap()).length > 0) return;
          throw new Error("this host has no swap to turn on; add some to /etc/fstab");
        },
      };
      if (active.length > 0 !== on) steps.push(change);
      const observed = { swap: active.length > 0 ? "enabled" : "disabled" };
      return { steps, observed, watched: files.map(({ path }) => path) };
    },
  };
}
