// A unit of Type=oneshot does its work and ends. It counts as running once it has succeeded in this boot.
import { entryOf } from "../../../../libs/api/labels.js";
import type { Kernel } from "../kernel/kernel.js";
import type { Notes } from "../notes.js";
import type { ServiceManager, UnitStatus } from "./services.js";

export type UnitSystem = Readonly<{ services: ServiceManager; kernel: Kernel; notes: Notes }>;

/** systemd forgets a unit that has ended unless another refers to it, so the agent's notes are asked too. */
export async function observeUnits({ services, kernel, notes }: UnitSystem, units: string[]): Promise<UnitStatus[]> {
  const statuses = await services.observe(units);
  if (!statuses.some(({ oneTime }) => oneTime?.isIdle)) return statuses;
  const bootId = await kernel.bootId();
  return statuses.map((status, index) => {
    const isNoted = entryOf(notes.values.ranOnceIn ?? {}, units[index] ?? "") === bootId;
    return status.oneTime?.isIdle && isNoted ? { ...status, oneTime: { isIdle: true, hasRun: true } } : status;
  });
}

export async function startUnit({ services, kernel, notes }: UnitSystem, unit: string): Promise<void> {
  if (Object.hasOwn(notes.values.ranOnceIn ?? {}, unit)) {
    await notes.change(({ ranOnceIn = {} }) => ({
      ranOnceIn: Object.fromEntries(Object.entries(ranOnceIn).filter(([other]) => other !== unit)),
    }));
  }
  await services.act("start", unit);
  const [{ run, oneTime, skipped } = {}] = await services.observe([unit]);
  if (run) return;
  if (oneTime?.isIdle) {
    const bootId = await kernel.bootId();
    return notes.change(({ ranOnceIn }) => ({ ranOnceIn: { ...ranOnceIn, [unit]: bootId } }));
  }
  if (skipped) throw new Error("systemd skips it, as a condition in its unit is not met");
  throw new Error("it ends as soon as it is started; if it is meant to, give its unit Type=oneshot");
}
