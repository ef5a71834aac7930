// A process keeps the libraries that it was started with, so an update protects a service only after a restart.

import { listSome } from "../../../../../libs/base/text.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { StaleService } from "../host/notes.js";
import { startUnit } from "../services/unit-actions.js";
import type { UnitSystem } from "../services/units.js";
import { matchesAny } from "./name-patterns.js";

/** Lists the services with a replaced library. With `programs`, a replaced program counts too. */
export type StaleServiceFinder = (options: Readonly<{ programs: boolean }>) => Promise<StaleService[]>;

export type StaleServiceSystem = UnitSystem & Readonly<{ findStaleServices?: StaleServiceFinder }>;

/** A restart of these ends users' sessions, other programs' guests or the host's network. They wait for a reboot. */
const NEVER_RESTARTED = [
  "dbus*",
  "systemd-logind",
  "user@*",
  "*getty*",
  "gdm*",
  "lightdm",
  "sddm",
  "networking",
  "ifup@*",
  "NetworkManager",
  "wpa_supplicant*",
  "openvpn*",
  "docker",
  "lxc*",
  "libvirtd",
  "virt*d",
  "systemd-nspawn@*",
  "cloud-*",
  "rc-local",
  "unattended-upgrades",
];

async function stillRunning({ notes, services }: StaleServiceSystem): Promise<StaleService[]> {
  const noted = notes.values.staleServices ?? [];
  const statuses = await services.observe(noted.map(({ unit }) => unit));
  return noted.filter(({ run }, index) => statuses[index]?.run?.id === run);
}

const needsReboot = ({ unit, restartable }: StaleService): boolean => !restartable || matchesAny(unit, NEVER_RESTARTED);

/** The services that only a reboot gives their new libraries. */
export async function unitsAwaitingReboot(system: StaleServiceSystem): Promise<string[]> {
  return (await stillRunning(system)).filter(needsReboot).map(({ unit }) => unit);
}

/** Restarts the services whose libraries oakum has replaced. What others have replaced waits until it next does. */
export function staleServicesDriver(system: StaleServiceSystem): Driver {
  const { notes, services, findStaleServices } = system;

  function findStep(): Step {
    async function apply(): Promise<void> {
      const found = await findStaleServices?.({ programs: notes.values.replacedFiles === "programs" });
      const known = await stillRunning(system);
      const added = (found ?? []).filter(({ unit }) => !known.some((other) => other.unit === unit));
      await notes.change(() => ({ staleServices: [...known, ...added], replacedFiles: undefined }));
    }
    return { action: "find", target: "*", detail: "services with replaced libraries", quiet: true, apply };
  }

  function restartStep({ unit, file }: StaleService): Step {
    return {
      action: "restart",
      target: unit,
      detail: `it still uses the old ${file}`,
      disruption: isNodeCritical(unit) ? "each-time" : "permit",
      apply: () => startUnit(system, unit, "restart", { isForLibraries: true }),
    };
  }

  return {
    area: "service",
    async plan({ state: { updates } }): Promise<DriverPlan> {
      if (notes.values.replacedFiles) return { steps: [findStep()] };

      // A service that owes a restart for a file gets it from the services driver, once that file has passed its check.
      // That driver also follows a restart that has begun.
      const { pendingRestarts, pendingStarts = {} } = notes.values;
      const isInHand = (unit: string): boolean => pendingRestarts.includes(unit) || Object.hasOwn(pendingStarts, unit);
      const stale = (await stillRunning(system)).filter(({ unit }) => !isInHand(unit));
      const isLeft = (service: StaleService): boolean =>
        needsReboot(service) || matchesAny(service.unit, updates?.neverRestart ?? []);
      const left = stale.filter(isLeft).map(({ unit }) => unit);
      return {
        steps: stale.filter((service) => !isLeft(service)).map(restartStep),
        warnings: left.length > 0 ? [`these services use replaced files until they restart: ${listSome(left)}`] : [],
        watched: left.map((unit) => services.markerOf(unit)),
      };
    },
  };
}
