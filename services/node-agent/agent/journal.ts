import { mkdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import type { JournalEntry } from "../../../libs/api/index.js";
import { sha256 } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";
import { namesIn, readJson, replaceFile, unlessMissing } from "../../../libs/base/files.js";

export type OperationOutcome = Readonly<{ output: string; error: string }>;

type StoredOutcome = OperationOutcome & Readonly<{ description?: string }>;

const RETENTION_MS = 7 * 86_400_000;

/**
 * Runs each operation once. A repeated request gets the first outcome, also after a restart of the agent or the hub.
 */
export class Journal {
  readonly #folder: string;
  readonly #running = new Map<string, Promise<OperationOutcome>>();

  constructor(stateDir: string) {
    this.#folder = join(stateDir, "operations");
  }

  /** Rejects if the agent stops during the work. The operation then has no outcome, and a new request runs it again. */
  once(id: string, description: string, work: () => Promise<string>, stop: AbortSignal): Promise<OperationOutcome> {
    const alreadyRunning = this.#running.get(id);
    if (alreadyRunning) return alreadyRunning;

    const path = join(this.#folder, `${sha256(id)}.json`);
    const running = this.#run(path, description, work, stop).finally(() => this.#running.delete(id));
    this.#running.set(id, running);
    return running;
  }

  /** Lists the operations that have finished since a time. Their outputs are left out, because they can hold tokens. */
  async since(time: Date): Promise<JournalEntry[]> {
    const names = await namesIn(this.#folder);
    const paths = names.filter((name) => name.endsWith(".json")).map((name) => join(this.#folder, name));

    const entries: JournalEntry[] = [];
    for (const path of paths) {
      const finishedAt = (await unlessMissing(stat(path)))?.mtime;
      if (finishedAt === undefined || finishedAt <= time) continue;
      const stored = await readJson<StoredOutcome>(path);
      if (stored === undefined) continue;
      entries.push({ description: stored.description ?? "an operation", finishedAt, failed: stored.error !== "" });
    }
    return entries.sort((a, b) => Number(a.finishedAt) - Number(b.finishedAt));
  }

  async #run(
    path: string,
    description: string,
    work: () => Promise<string>,
    stop: AbortSignal,
  ): Promise<OperationOutcome> {
    const earlier = await readJson<OperationOutcome>(path);
    if (earlier) return earlier;

    const outcome = await work().then(
      (output) => ({ output, error: "" }),
      (error: unknown) => ({ output: "", error: messageOf(error) }),
    );
    stop.throwIfAborted();

    await mkdir(this.#folder, { recursive: true });
    await replaceFile(path, JSON.stringify({ ...outcome, description } satisfies StoredOutcome));
    await this.#removeExpired();
    return outcome;
  }

  async #removeExpired(): Promise<void> {
    for (const name of await namesIn(this.#folder)) {
      const path = join(this.#folder, name);
      const stats = await unlessMissing(stat(path));
      if (stats && Date.now() - stats.mtimeMs > RETENTION_MS) await rm(path, { force: true });
    }
  }
}
