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

/**
 * A restart of these units ends users' sessions, other programs' guests or the host's network, so they wait for a
 * reboot.
 */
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

/** Lists the stale services in the notes that have not been restarted since. */
async function stillRunning({ notes, services }: StaleServiceSystem): Promise<StaleService[]> {
  const noted = notes.values.staleServices ?? [];
  const statuses = await services.observe(noted.map(({ unit }) => unit));
  return noted.filter(({ run }, index) => statuses[index]?.run?.id === run);
}

const needsReboot = ({ unit, restartable }: StaleService): boolean => !restartable || matchesAny(unit, NEVER_RESTARTED);

/** Lists the services that get their new libraries only through a reboot. */
export async function unitsAwaitingReboot(system: StaleServiceSystem): Promise<string[]> {
  return (await stillRunning(system)).filter(needsReboot).map(({ unit }) => unit);
}

/**
 * Restarts the services whose libraries oakum has replaced. Libraries that others replace are noticed at its next
 * change.
 */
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

      // The services driver restarts a service for a changed file, once that file has passed its check. It also follows
      // a restart that has begun. Both kinds of service are left to it.
      const { pendingRestarts, pendingStarts = {} } = notes.values;
      const isHandled = (unit: string): boolean => pendingRestarts.includes(unit) || Object.hasOwn(pendingStarts, unit);
      const stale = (await stillRunning(system)).filter(({ unit }) => !isHandled(unit));
      const isExempt = (service: StaleService): boolean =>
        needsReboot(service) || matchesAny(service.unit, updates?.neverRestart ?? []);
      const exempt = stale.filter(isExempt).map(({ unit }) => unit);
      return {
        steps: stale.filter((service) => !isExempt(service)).map(restartStep),
        warnings:
          exempt.length > 0 ? [`these services use replaced files until they restart: ${listSome(exempt)}`] : [],
        watched: exempt.map((unit) => services.markerOf(unit)),
      };
    },
  };
}
