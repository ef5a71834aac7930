import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import type { LogQuery } from "../../../../libs/api/index.js";
import { lastLines, run, tryRun } from "../../../../libs/base/programs.js";
import { durationMs } from "../../../../libs/manifest/units.js";
import type { ServiceManager, UnitAction, UnitStatus } from "./services.js";

const UNIT_TYPE = /\.(service|socket|timer|path|mount|automount|swap|target)$/;
const ACTION_TIMEOUT_MS = 300_000;
const MOST_LOG_BYTES = 256 * 1024;

const PROPERTIES = [
  "LoadState",
  "ActiveState",
  "SubState",
  "UnitFileState",
  "InvocationID",
  "MainPID",
  "Type",
  "RemainAfterExit",
  "Result",
  "ConditionResult",
  "ConditionTimestampMonotonic",
  "ExecMainStatus",
  "ExecMainExitTimestampMonotonic",
];

const fullName = (unit: string): string => (UNIT_TYPE.test(unit) ? unit : `${unit}.service`);

/** Reads `systemctl show`, which prints one paragraph for each unit. */
export function parseUnits(output: string): UnitStatus[] {
  return output
    .trim()
    .split("\n\n")
    .map((paragraph) => {
      const property = (name: string): string => new RegExp(`^${name}=(.*)$`, "m").exec(paragraph)?.[1] ?? "";
      // A unit between two failed attempts counts as activating, but is not running.
      const active =
        /^(active|reloading|activating)$/.test(property("ActiveState")) &&
        !property("SubState").startsWith("auto-restart");
      const fileState = property("UnitFileState");
      const isIdle = property("ActiveState") === "inactive" && property("Result") === "success";
      const isSkipped =
        isIdle && property("ConditionResult") === "no" && property("ConditionTimestampMonotonic") !== "0";
      const hasSucceeded = property("ExecMainExitTimestampMonotonic") !== "0" && property("ExecMainStatus") === "0";
      // One that remains after its exit is inactive only because somebody has stopped it.
      const hasRun = isSkipped || (isIdle && hasSucceeded && property("RemainAfterExit") === "no");
      return {
        ...(property("LoadState") === "not-found" && { missing: true }),
        ...(isSkipped && { skipped: true }),
        ...(property("Type") === "oneshot" && { oneTime: { isIdle, hasRun } }),
        run: active
          ? { id: property("InvocationID"), pid: Number(/^\d{1,9}$/.exec(property("MainPID"))?.[0] ?? 0) }
          : undefined,
        enabled: fileState === "enabled" ? true : /^(disabled|enabled-runtime)$/.test(fileState) ? false : undefined,
        masked: fileState.startsWith("masked"),
      };
    });
}

export async function readJournal({ unit, lines, since }: LogQuery): Promise<string> {
  const args = ["--quiet", "--no-pager", "--output=short-iso", "--reverse", `--lines=${lines}`];
  if (unit !== "") args.push(`--unit=${unit}`);
  if (since) args.push(`--since=@${Math.max(0, Math.floor((Date.now() - durationMs(since)) / 1000))}`);
  // Newest first, so that the bound cuts off the oldest. The further lines of an entry are indented.
  const { code, stdout, stderr } = await tryRun(["journalctl", ...args], {
    timeoutMs: 20_000,
    mostOutput: MOST_LOG_BYTES,
  });
  if (code !== 0) throw new Error(`journalctl: ${lastLines(stderr)}`);
  const whole = Buffer.from(stdout).subarray(0, MOST_LOG_BYTES).toString();
  return whole
    .slice(0, Math.max(0, whole.lastIndexOf("\n")))
    .split(/\n(?! )/)
    .reverse()
    .join("\n");
}

/** Has systemd run a program after the delay, even if this process is dead by then. Resolves to what calls that off. */
export async function runLater(
  purpose: string,
  argv: readonly string[],
  delayMs: number,
): Promise<() => Promise<void>> {
  const unit = `${purpose}-${randomBytes(4).toString("hex")}`;
  const timer = [`--on-active=${delayMs}ms`, "--timer-property=AccuracySec=100ms"];
  await run(["systemd-run", "--quiet", "--collect", `--unit=${unit}`, ...timer, ...argv]);
  return async () => void (await tryRun(["systemctl", "stop", `${unit}.timer`]));
}

export class Systemd implements ServiceManager {
  available(): boolean {
    return existsSync("/run/systemd/system");
  }

  markerOf(unit: string): string {
    return `/run/systemd/units/invocation:${fullName(unit)}`;
  }

  async observe(units: readonly string[]): Promise<UnitStatus[]> {
    if (units.length === 0 || !this.available()) return units.map(() => ({}));
    const properties = `--property=${PROPERTIES.join(",")}`;
    const statuses = parseUnits(
      await run(["systemctl", "show", properties, "--", ...units.map(fullName)], { timeoutMs: 60_000 }),
    );
    if (statuses.length !== units.length)
      throw new Error(`systemctl described ${statuses.length} of ${units.length} units`);
    return statuses;
  }

  async reload(): Promise<void> {
    if (this.available()) await run(["systemctl", "daemon-reload"], { timeoutMs: ACTION_TIMEOUT_MS });
  }

  async act(action: UnitAction, unit: string): Promise<void> {
    const name = fullName(unit);
    const since = `--since=@${Math.floor(Date.now() / 1000)}`;
    if (action === "start" || action === "restart") {
      // A profile may just have written the unit's file, and earlier failures count against its start limit.
      const stale = await run(["systemctl", "show", "--value", "--property=NeedDaemonReload", "--", name]);
      // systemd does not notice a new folder of drop-ins, so before a restart it is not trusted.
      if (stale.trim() === "yes" || action === "restart") await this.reload();
      await tryRun(["systemctl", "reset-failed", "--", name]);
    }
    const { code, stderr } = await tryRun(["systemctl", "--no-ask-password", action, "--", name], {
      timeoutMs: ACTION_TIMEOUT_MS,
    });
    if (code === 0) return;
    await tryRun(["journalctl", "--sync"], { timeoutMs: 5_000 });
    const own = await tryRun(["journalctl", "--quiet", "--output=cat", "--lines=4", since, `_SYSTEMD_UNIT=${name}`]);
    throw new Error(`cannot ${action} it: ${lastLines(own.stdout) || lastLines(stderr)}`);
  }
}
