import type { Updates } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { openingOf } from "../../../../libs/profiles/window.js";
import { type Driver, type DriverPlan, type Goal, type Line, type Step, shared } from "../driver.js";
import type { FileStore } from "../files/files.js";
import type { Kernel } from "../kernel/kernel.js";
import type { PackageRequest } from "./manager.js";
import { matchesAny } from "./name-patterns.js";
import { changeVersions, type PackageSystem } from "./packages.js";
import { type StaleServiceSystem, unitsAwaitingReboot } from "./stale-services.js";

const CHECK_EVERY_MS = 6 * 3_600_000;
const REBOOT_MARKER = "/run/reboot-required";
/** What no restart of a service puts to use. Not every system leaves the marker for these. */
const NEEDS_REBOOT =
  /^(linux-image-.*|kernel(-core)?|libc6|glibc|systemd|dbus|.*-microcode|microcode_ctl|linux-firmware)$/;

const LATER_RESTARTS: Line = { action: "restart", target: "*", detail: "the services that use a replaced file" };

export function updatesDriver(
  system: PackageSystem & StaleServiceSystem & Readonly<{ kernel: Kernel; files: FileStore }>,
): Driver {
  const { packages: manager, notes, kernel, files } = system;
  /** Working out the upgrades takes a second, so it is done again only when the lists or the packages have changed. */
  let known: Readonly<{ basis: string; upgrades: PackageRequest[] }> | undefined;

  async function upgradeSteps({ scope, exclude }: Updates, { state, proxyEnvironment }: Goal): Promise<Step[]> {
    const installed = await manager.installed();
    const basis = digestOf([scope, notes.values.updatesCheckedAtMs, state.repositories, [...installed]]);
    if (known?.basis !== basis) known = { basis, upgrades: await manager.upgrades(scope) };
    // The agent's own package would restart the agent in the middle of the run.
    const stays = (name: string): boolean =>
      matchesAny(name, [...exclude, "oakum-agent"]) || Boolean(entryOf(state.packages, name)?.version);
    const targets = known.upgrades.filter(({ name }) => !stays(name) && !installed.get(name)?.held);
    const kept = [...installed].flatMap(([name, { version, held }]) => (stays(name) && !held ? { name, version } : []));

    const names = targets.map(({ name }) => name);
    const apply = shared(async () => {
      await notes.change(() => ({ replacedFiles: "programs" }));
      await changeVersions(notes, state, names, () => manager.upgrade(targets, kept, proxyEnvironment));
      const rebootOwedIn = await kernel.bootId();
      if (names.some((name) => NEEDS_REBOOT.test(name))) await notes.change(() => ({ rebootOwedIn }));
    });
    return targets.map(({ name, version }) => {
      const detail = `${installed.get(name)?.version} → ${version}`;
      return { action: "upgrade", target: name, detail, disruption: "each-time", apply };
    });
  }

  function refreshStep({ proxyEnvironment }: Goal): Step {
    const apply = (): Promise<void> =>
      manager.refresh(proxyEnvironment).then(() => notes.change(() => ({ updatesCheckedAtMs: Date.now() })));
    return { action: "refresh", target: "*", detail: "the package lists", quiet: true, apply };
  }

  return {
    area: "update",
    async plan(goal): Promise<DriverPlan> {
      const { updates } = goal.state;
      if (updates === undefined) return { steps: [] };
      const nowMs = Date.now();
      const { fromMs } = updates.window ? openingOf(updates.window, nowMs) : { fromMs: 0 };
      const needsReboot =
        notes.values.rebootOwedIn === (await kernel.bootId()) ||
        (await files.observe(REBOOT_MARKER)).type !== "missing" ||
        (await unitsAwaitingReboot(system)).length > 0;
      const when = updates.reboot
        ? `it comes in the window at ${new Date(fromMs).toISOString()}`
        : "updates.reboot is not set";
      const warnings = needsReboot && (!updates.reboot || fromMs > nowMs) ? [`an update needs a reboot; ${when}`] : [];
      if (fromMs > nowMs) return { steps: [], warnings };

      const { updatesCheckedAtMs = 0 } = notes.values;
      if (updatesCheckedAtMs < Math.max(fromMs, nowMs - CHECK_EVERY_MS) || updatesCheckedAtMs > nowMs) {
        // The old lists still say what a plan can expect, but nothing is installed by them.
        const upgrades = await upgradeSteps(updates, goal).catch(() => []);
        const expected = upgrades.length > 0 ? [...upgrades, LATER_RESTARTS] : [];
        return { steps: [refreshStep(goal)], expected, warnings };
      }
      const steps = await upgradeSteps(updates, goal);
      const expected = steps.length > 0 ? [LATER_RESTARTS] : [];
      if (steps.length === 0 && needsReboot && updates.reboot) {
        const line = { action: "reboot", target: "*", detail: "an update needs it", disruption: "each-time" } as const;
        steps.push({ ...line, final: true, apply: () => kernel.reboot() });
      }
      return { steps, expected, warnings, watched: [REBOOT_MARKER] };
    },
  };
}
