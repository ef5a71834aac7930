import { Swap } from "../../../../../libs/api/index.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import { bootUnit, UNIT_FOLDER, unitFileSteps } from "../host/boot-unit.js";
import type { Kernel } from "../host/kernel.js";

/** The files that keep swap off after a boot. fstab is never edited, so removing them restores exactly the old swap. */
export const KEEP_OFF = [
  {
    // This applies to every swap unit: those from fstab, zram-generator and the partition table, and hand-written ones.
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

function switchStep(kernel: Kernel, turnOn: boolean, activeDevices: readonly string[]): Step {
  return {
    action: turnOn ? "enable" : "disable",
    target: "*",
    detail: activeDevices.join(", "),
    disruption: (state) => state.swap,
    async apply(): Promise<void> {
      await kernel.setSwap(turnOn);
      if (turnOn && (await kernel.activeSwap()).length === 0) {
        throw new Error("this host has no swap to turn on; add some to /etc/fstab");
      }
    },
  };
}

/** Turns swap on or off, now and for later boots. */
export function swapDriver(system: BaseSystem): Driver {
  const { kernel } = system;
  return {
    area: "swap",
    async plan({ state: { swap } }): Promise<DriverPlan> {
      const files = swap === Swap.DISABLED ? KEEP_OFF : [];
      const steps = await unitFileSteps(system, "swap", files);
      if (swap === Swap.UNSPECIFIED) return { steps };

      const activeDevices = await kernel.activeSwap();
      const isOn = activeDevices.length > 0;
      const shouldBeOn = swap === Swap.ENABLED;
      if (isOn !== shouldBeOn) steps.push(switchStep(kernel, shouldBeOn, activeDevices));

      const observed = { swap: isOn ? "enabled" : "disabled" };
      return { steps, observed, watched: files.map(({ path }) => path) };
    },
  };
}
