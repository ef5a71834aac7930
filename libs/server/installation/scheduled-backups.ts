import { mkdir, rm, stat, statfs } from "node:fs/promises";
import { join, resolve } from "node:path";
import { parseDurationMs } from "../../api/units.js";
import { messageOf, UsageError } from "../../base/errors.js";
import { namesIn, replaceFile } from "../../base/files.js";
import { quote } from "../../base/text.js";
import { sleep } from "../../base/waiting.js";
import { type BackupHeader, writeBackup } from "../../store/backup.js";
import type { Store } from "../../store/store.js";
import type { Logger } from "../../telemetry/log.js";
import { recordBackup } from "./backups.js";
import type { Installation } from "./installation.js";

/** An `everyMs` of 0 turns the backups off. */
export type BackupSchedule = Readonly<{ folder: string; everyMs: number; keep: number }>;
type BackupContext = Readonly<{ store: Store; installation: Installation; log: Logger }>;

/**
 * How often the folder is checked. The first check waits this long too, so that no backup adds to the load of starting.
 */
const CHECK_EVERY_MS = 300_000;
/** The embedded database shares the disk, and must not run out of room because of its backups. */
const MAX_RESERVE_BYTES = 2 * 1024 ** 3;
const ABANDONED_DRAFT_MS = 86_400_000;

export function backupScheduleFrom(env: NodeJS.ProcessEnv, dataDir: string): BackupSchedule {
  const every = env.OAKUM_BACKUP_EVERY || "6h";
  const everyMs = parseDurationMs(every);
  if (everyMs === undefined || (everyMs > 0 && everyMs < 1_000))
    throw new UsageError(`OAKUM_BACKUP_EVERY is ${quote(every)}; write a duration such as 6h, or 0 for no backups`);
  const keep = env.OAKUM_BACKUP_KEEP || "28";
  if (!/^[1-9]\d{0,5}$/.test(keep))
    throw new UsageError(`OAKUM_BACKUP_KEEP is ${quote(keep)}; write how many backups to keep, such as 28`);
  return { folder: resolve(env.OAKUM_BACKUP_DIR || join(dataDir, "backups")), everyMs, keep: Number(keep) };
}

/** One installation's backups in a folder. Other files are left alone, such as the backups of an earlier database. */
class BackupFolder {
  readonly #path: string;
  readonly #prefix: string;

  constructor(path: string, installationId: string) {
    this.#path = path;
    this.#prefix = `oakum-${installationId}-`;
  }

  pathFor(time: Date): string {
    return join(this.#path, `${this.#prefix}${time.toISOString().replace(/:|\.\d+/g, "")}.backup`);
  }

  /** Lists the backups, oldest first. */
  async paths(): Promise<string[]> {
    const isOwn = (name: string): boolean =>
      name.startsWith(this.#prefix) && /^[\d-]+T\d{6}Z\.backup$/.test(name.slice(this.#prefix.length));
    return (await namesIn(this.#path)).filter(isOwn).map((name) => join(this.#path, name));
  }

  /** A backup dated in the future is ignored, so that a clock that was once wrong cannot stop all backups. */
  async hasOneSince(sinceMs: number): Promise<boolean> {
    const from = this.pathFor(new Date(Math.max(0, sinceMs)));
    const to = this.pathFor(new Date());
    return (await this.paths()).some((path) => from < path && path <= to);
  }

  async prepare(): Promise<void> {
    await mkdir(this.#path, { recursive: true, mode: 0o700 });
    // A process that was killed in the middle of a backup has left its draft behind.
    for (const name of await namesIn(this.#path)) {
      const path = join(this.#path, name);
      if (name.startsWith(".oakum-") && Date.now() - (await stat(path)).mtimeMs > ABANDONED_DRAFT_MS) await rm(path);
    }
  }

  /** Deletes the oldest backups until the disk has room for `bytes` and a reserve. It never deletes the newest. */
  async makeRoomFor(bytes: number): Promise<void> {
    while (true) {
      const { bavail, blocks, bsize } = await statfs(this.#path);
      const reserveBytes = Math.min(MAX_RESERVE_BYTES, (blocks * bsize) / 10);
      if (bavail * bsize - bytes >= reserveBytes) return;
      const [oldest, next] = await this.paths();
      if (oldest === undefined || next === undefined)
        throw new Error(`the disk of ${this.#path} is nearly full; make room, or set OAKUM_BACKUP_DIR`);
      await rm(oldest);
    }
  }

  async keepOnly(count: number, newest: string): Promise<void> {
    const others = (await this.paths()).filter((path) => path !== newest);
    const surplus = Math.max(0, others.length - (count - 1));
    for (const path of others.slice(0, surplus)) await rm(path, { force: true });
  }
}

async function backUpInto(
  folder: BackupFolder,
  keep: number,
  context: BackupContext,
  signal: AbortSignal,
): Promise<void> {
  const { store, installation } = context;
  await folder.prepare();
  const path = folder.pathFor(new Date());
  let header: BackupHeader | undefined;
  await replaceFile(path, "", 0o600, async (file) => {
    header = await writeBackup(store.bulkSql, installation.keyring, async (data) => {
      signal.throwIfAborted();
      await folder.makeRoomFor(data.length);
      await file.writeFile(data);
    });
  });
  await folder.keepOnly(keep, path);
  if (header) await recordBackup(store, "service:topology", header);
}

/** Takes a backup whenever the folder's newest is too old, until the signal aborts. */
export async function keepBackingUp(
  schedule: BackupSchedule,
  context: BackupContext,
  signal: AbortSignal,
): Promise<void> {
  const { installation, log } = context;
  const folder = new BackupFolder(schedule.folder, installation.id);
  while (schedule.everyMs > 0) {
    await sleep(Math.min(schedule.everyMs, CHECK_EVERY_MS), signal);
    if (signal.aborted) return;
    // After a restore, the newer backups may still be needed, and copies of the restored state must not push them out.
    if (installation.isPaused) continue;
    try {
      if (!(await folder.hasOneSince(Date.now() - schedule.everyMs)))
        await backUpInto(folder, schedule.keep, context, signal);
    } catch (error) {
      if (!signal.aborted) log.error({ error: messageOf(error) }, "cannot take the scheduled backup; retrying later");
    }
  }
}
