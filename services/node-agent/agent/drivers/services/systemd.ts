import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import type { LogQuery } from "../../../../../libs/api/index.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { type Finished, lastLines, run, tryRun } from "../../../../../libs/base/programs.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { WaitError } from "../driver.js";
import type { ActOptions, ServiceManager, UnitAction, UnitAdjustment } from "../host/service-manager.js";
import type { Transition, UnitStatus } from "../host/unit-status.js";
import { fullName, parseTransition, parseUnits, STATUS_PROPERTIES, TRANSITION_PROPERTIES } from "./systemctl-show.js";

const ACTION_TIMEOUT_MS = 300_000;
const SHOW_TIMEOUT_MS = 60_000;
/** Most jobs end well within this, so that their outcome is known in the same pass. */
const QUICK_JOB_MS = 2_000;
const MAX_LOG_BYTES = 256 * 1024;
/** The two clocks that are compared are not read at the same instant. */
const CLOCK_SLACK_MS = 50;

function monotonicMs(): number {
  return Number(process.hrtime.bigint() / 1_000_000n);
}

/** systemctl fails for all units if it is asked about a template, such as `backup@.timer`. */
function isTemplate(unit: string): boolean {
  return /@\.[a-z]+$/.test(fullName(unit));
}

function show(properties: readonly string[], units: readonly string[]): Promise<string> {
  return run(["systemctl", "show", `--property=${properties.join(",")}`, "--", ...units.map(fullName)], {
    timeoutMs: SHOW_TIMEOUT_MS,
  });
}

/** Resolves to the last entries of the journal that match the query, the oldest first. */
export async function readJournal({ unit, lines, since }: LogQuery): Promise<string> {
  const args = ["--quiet", "--no-pager", "--output=short-iso", "--reverse", `--lines=${lines}`];
  if (unit !== "") args.push(`--unit=${unit}`);
  if (since) args.push(`--since=@${Math.max(0, Math.floor((Date.now() - durationMs(since)) / 1000))}`);

  // The entries are read newest first, so that the size limit cuts off the oldest.
  const { code, stdout, stderr } = await tryRun(["journalctl", ...args], {
    timeoutMs: 20_000,
    maxOutputBytes: MAX_LOG_BYTES,
  });
  if (code !== 0) throw new Error(`journalctl: ${lastLines(stderr)}`);

  const limited = Buffer.from(stdout).subarray(0, MAX_LOG_BYTES).toString();
  const wholeLines = limited.slice(0, Math.max(0, limited.lastIndexOf("\n")));
  // The further lines of an entry are indented.
  const entries = wholeLines.split(/\n(?! )/);
  return entries.reverse().join("\n");
}

/** Resolves to the unit's files that have been written since it began to start or to stop. */
async function filesChangedDuring(unit: string, kind: Transition["kind"]): Promise<string[]> {
  if (kind === "queued") return [];
  const { beganAtMs, paths } = parseTransition(await show(TRANSITION_PROPERTIES, [unit]), kind);
  const sinceMs = Date.now() - (monotonicMs() - beganAtMs) + CLOCK_SLACK_MS;
  const changed: string[] = [];
  for (const path of paths) {
    const { mtimeMs } = await stat(path).catch(() => ({ mtimeMs: 0 }));
    // A time in the future would have the unit restarted again and again.
    if (mtimeMs > sinceMs && mtimeMs <= Date.now() + CLOCK_SLACK_MS) changed.push(path);
  }
  return changed;
}

async function journalOf(matches: readonly string[], sinceMs: number): Promise<string> {
  const since = `--since=@${(sinceMs / 1000).toFixed(3)}`;
  await tryRun(["journalctl", "--sync"], { timeoutMs: 5_000 });
  const { stdout } = await tryRun(["journalctl", "--quiet", "--output=cat", "--lines=4", since, ...matches]);
  return lastLines(stdout);
}

/** Resolves to systemctl's result, or to undefined once the unit's job has turned out to be slow. */
async function unlessSlow(job: Promise<Finished>, unit: string, signal: AbortSignal): Promise<Finished | undefined> {
  for (;;) {
    const finished = await Promise.race([job, sleep(QUICK_JOB_MS, signal)]);
    if (finished) return finished;
    if ((await show(["Job"], [unit])).trim() !== "Job=") return undefined;
  }
}

export class Systemd implements ServiceManager {
  /** By unit: when this process first saw its present transition. systemd keeps no time for a job that is queued. */
  readonly #transitions = new Map<string, Readonly<{ id: string; seenAtMs: number }>>();

  available(): boolean {
    return existsSync("/run/systemd/system");
  }

  markerOf(unit: string): string {
    return `/run/systemd/units/invocation:${fullName(unit)}`;
  }

  async observe(units: readonly string[]): Promise<UnitStatus[]> {
    if (!this.available()) return units.map(() => ({}));
    const asked = units.filter((unit) => !isTemplate(unit));
    const statuses = asked.length > 0 ? parseUnits(await show(STATUS_PROPERTIES, asked), monotonicMs()) : [];
    if (statuses.length !== asked.length) {
      throw new Error(`systemctl described ${statuses.length} of ${asked.length} units`);
    }
    return Promise.all(units.map((unit) => this.#withTransition(statuses[asked.indexOf(unit)] ?? { missing: true })));
  }

  /** Adds how long a transition has lasted, and which files have changed during it. */
  async #withTransition(status: UnitStatus): Promise<UnitStatus> {
    const { name = "", transition, run: unitRun } = status;
    if (transition === undefined) {
      this.#transitions.delete(name);
      return status;
    }
    const id = `${transition.kind} ${unitRun?.id}`;
    const known = this.#transitions.get(name);
    const seenAtMs = known?.id === id ? known.seenAtMs : performance.now();
    this.#transitions.set(name, { id, seenAtMs });
    const changedFiles = await filesChangedDuring(name, transition.kind);
    return { ...status, transition: { ...transition, forMs: performance.now() - seenAtMs, changedFiles } };
  }

  async reload(): Promise<void> {
    if (this.available()) await run(["systemctl", "daemon-reload"], { timeoutMs: ACTION_TIMEOUT_MS });
  }

  recentLogs(unit: string, sinceMs: number): Promise<string> {
    return journalOf([`_SYSTEMD_UNIT=${fullName(unit)}`], sinceMs);
  }

  async wasSkipped(unit: string, sinceMs: number): Promise<boolean> {
    const messages = await journalOf(["_PID=1", `UNIT=${fullName(unit)}`], sinceMs);
    return /was skipped because of|being skipped|Skipped due to|skipped, unmet condition/.test(messages);
  }

  async lackedDependency(unit: string, sinceMs: number): Promise<boolean> {
    return /Dependency failed for/.test(await journalOf(["_PID=1", `UNIT=${fullName(unit)}`], sinceMs));
  }

  async act(action: UnitAction | UnitAdjustment, unit: string, { detach = false }: ActOptions = {}): Promise<void> {
    const name = fullName(unit);
    if (action === "interrupt") {
      await run(["systemctl", "kill", "--kill-who=control", "--signal=KILL", "--", name]);
      return;
    }
    if (action === "start" || action === "restart") {
      if (name.endsWith(".socket")) return this.#startSocket(action, name, detach);
      // A profile may just have written the unit's file. systemd does not notice a new folder of drop-ins,
      // so a restart always reloads first.
      if (action === "restart" || (await show(["NeedDaemonReload"], [name])).includes("=yes")) await this.reload();
    }
    await this.#request(action, name, detach);
  }

  /** A socket refuses to start while its service runs, so that is stopped for the moment. */
  async #startSocket(action: "start" | "restart", socket: string, detach: boolean): Promise<void> {
    const [socketStatus] = await this.observe([socket]);
    const [service] = await this.observe(socketStatus?.activates ?? []);
    const running = service?.name && (service.run || service.transition) ? fullName(service.name) : undefined;
    if (running && !(await this.#request("stop", running, detach))) throw new WaitError(`${running} is still stopping`);

    // A generator, such as Ubuntu's for sshd, may now give the socket other addresses.
    await this.reload();
    if (running === undefined) {
      await this.#request(action, socket, detach);
      return;
    }

    // A connection may have started the service again meanwhile.
    await this.#request("stop", socket, detach);
    await this.#request("stop", running, detach);
    await this.#request("start", socket, detach);
    await this.#request("start", running, detach);
  }

  /** Runs one action with systemctl. It resolves to false if the job was slow, and has been left to systemd. */
  async #request(action: UnitAction | UnitAdjustment, name: string, detach: boolean): Promise<boolean> {
    const sinceMs = Date.now();
    // Earlier failures count against the start limit.
    if (action === "start" || action === "restart") await tryRun(["systemctl", "reset-failed", "--", name]);

    const stop = new AbortController();
    const options = { timeoutMs: ACTION_TIMEOUT_MS, signal: stop.signal };
    const finishing = tryRun(["systemctl", "--no-ask-password", action, "--", name], options);
    const mayDetach = detach && ["start", "stop", "restart"].includes(action);
    const waiting = mayDetach ? unlessSlow(finishing, name, stop.signal) : finishing;
    // Ending systemctl does not cancel its job.
    const finished = await waiting.finally(() => stop.abort());

    if (finished === undefined) return false;
    if (finished.code === 0) return true;
    const logs = await this.recentLogs(name, sinceMs);
    throw new Error(`cannot ${action} it: ${logs || lastLines(finished.stderr)}`);
  }
}
