import { mkdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import type { JournalEntry } from "../../../libs/api/index.js";
import { sha256 } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";
import { namesIn, readJson, replaceFile, unlessMissing } from "../../../libs/base/files.js";

export type Outcome = Readonly<{ output: string; error: string }>;

type Entry = Outcome & Readonly<{ description?: string }>;

const KEEP_MS = 7 * 86_400_000;

/** Runs each operation once. A repeat, also after a restart of either side, gets the first result. */
export class Journal {
  readonly #folder: string;
  readonly #running = new Map<string, Promise<Outcome>>();

  constructor(stateDir: string) {
    this.#folder = join(stateDir, "operations");
  }

  /** Work that the agent's own stop cuts short has no result, and rejects. It is run again when it is asked for again. */
  once(id: string, description: string, work: () => Promise<string>, stop: AbortSignal): Promise<Outcome> {
    const running =
      this.#running.get(id) ??
      this.#run(join(this.#folder, `${sha256(id)}.json`), description, work, stop).finally(() =>
        this.#running.delete(id),
      );
    this.#running.set(id, running);
    return running;
  }

  /** Without their outputs, which can hold tokens. */
  async since(time: Date): Promise<JournalEntry[]> {
    const entries: JournalEntry[] = [];
    for (const path of (await namesIn(this.#folder)).map((name) => join(this.#folder, name))) {
      const finishedAt = path.endsWith(".json") ? (await unlessMissing(stat(path)))?.mtime : undefined;
      const entry = finishedAt && finishedAt > time ? await readJson<Entry>(path) : undefined;
      if (entry)
        entries.push({ description: entry.description ?? "an operation", finishedAt, failed: entry.error !== "" });
    }
    return entries.sort((a, b) => Number(a.finishedAt) - Number(b.finishedAt));
  }

  async #run(path: string, description: string, work: () => Promise<string>, stop: AbortSignal): Promise<Outcome> {
    const earlier = await readJson<Outcome>(path);
    if (earlier) return earlier;
    const outcome = await work().then(
      (output) => ({ output, error: "" }),
      (error: unknown) => ({ output: "", error: messageOf(error) }),
    );
    stop.throwIfAborted();
    await mkdir(this.#folder, { recursive: true });
    await replaceFile(path, JSON.stringify({ ...outcome, description } satisfies Entry));
    for (const name of await namesIn(this.#folder)) {
      const stats = await unlessMissing(stat(join(this.#folder, name)));
      if (stats && Date.now() - stats.mtimeMs > KEEP_MS) await rm(join(this.#folder, name), { force: true });
    }
    return outcome;
  }
}
