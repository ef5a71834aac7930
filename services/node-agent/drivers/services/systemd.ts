import { lastLines, run, tryRun } from "../../../../libs/base/programs.js";
import type { ServiceManager, UnitAction, UnitStatus } from "./services.js";

const UNIT_TYPE = /\.(socket|timer|path|mount|automount|swap|target)$/;
const ACTION_TIMEOUT_MS = 300_000;

const fullName = (unit: string): string => (UNIT_TYPE.test(unit) ? unit : `${unit}.service`);

/** Reads `systemctl show`, which prints one paragraph for each unit. */
export function parseUnits(output: string): UnitStatus[] {
  return output
    .trim()
    .split("\n\n")
    .map((paragraph) => {
      const fileState = /^UnitFileState=(.*)$/m.exec(paragraph)?.[1];
      return {
        // A unit between two failed attempts counts as activating, but is not running.
        active:
          /^ActiveState=(active|reloading|activating)$/m.test(paragraph) && !/^SubState=auto-restart/m.test(paragraph),
        enabled: fileState === "enabled" ? true : fileState === "disabled" ? false : undefined,
      };
    });
}

export class Systemd implements ServiceManager {
  async observe(units: readonly string[]): Promise<UnitStatus[]> {
    const properties = "--property=ActiveState,SubState,UnitFileState";
    const statuses = parseUnits(
      await run(["systemctl", "show", properties, "--", ...units.map(fullName)], { timeoutMs: 60_000 }),
    );
    if (statuses.length !== units.length)
      throw new Error(`systemctl described ${statuses.length} of ${units.length} units`);
    return statuses;
  }

  async act(action: UnitAction, unit: string): Promise<void> {
    const name = fullName(unit);
    const since = `--since=@${Math.floor(Date.now() / 1000)}`;
    if (action === "start" || action === "restart") {
      // A profile may just have written the unit's file, and earlier failures count against its start limit.
      const stale = await run(["systemctl", "show", "--value", "--property=NeedDaemonReload", "--", name]);
      if (stale.trim() === "yes") await run(["systemctl", "daemon-reload"]);
      await tryRun(["systemctl", "reset-failed", "--", name]);
    }
    const { code, stderr } = await tryRun(["systemctl", "--no-ask-password", action, "--", name], {
      timeoutMs: ACTION_TIMEOUT_MS,
    });
    if (code === 0) return;
    await tryRun(["journalctl", "--sync"], { timeoutMs: 5_000 });
    const { stdout: own } = await tryRun([
      "journalctl",
      "--quiet",
      "--output=cat",
      "--lines=4",
      since,
      `_SYSTEMD_UNIT=${name}`,
    ]);
    throw new Error(`cannot ${action} it: ${lastLines(own) || lastLines(stderr)}`);
  }
}
