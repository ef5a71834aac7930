// Keeps in the data folder how far a process has seen the database's history, to compare after its next start.
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../base/errors.js";
import { namesIn, readJson, replaceFile } from "../../base/files.js";
import { sleep } from "../../base/waiting.js";
import type { History, Mark } from "../../store/history.js";
import type { Logger } from "../../telemetry/log.js";

type Place = Readonly<{ dataDir: string; installationId: string; log: Logger }>;

const WRITE_EVERY_MS = 250;

/** A data folder can outlive its database and be used with a new one, so each installation has its own. */
const folderOf = ({ dataDir, installationId }: Place): string => join(dataDir, "history", installationId);

/** Those of all services that share the folder. */
export async function readKeptMarks(place: Place): Promise<Mark[]> {
  const warn = (error: unknown): undefined =>
    void place.log.warn({ error: messageOf(error) }, "cannot read how far the database had come at the last stop");
  const folder = folderOf(place);
  const names = (await namesIn(folder).catch(warn)) ?? [];
  const marks = await Promise.all(
    names.filter((name) => name.endsWith(".json")).map((name) => readJson<Mark>(join(folder, name)).catch(warn)),
  );
  return marks.filter((mark): mark is Mark => Number.isSafeInteger(mark?.era) && Number.isSafeInteger(mark?.revision));
}

/** Writes the mark whenever it has moved, and a last time once the signal has aborted. */
export async function keepMark(history: History, name: string, place: Place, signal: AbortSignal): Promise<void> {
  const folder = folderOf(place);
  let written: Mark | undefined;
  let hasWarned = false;
  async function write(): Promise<void> {
    const { seen } = history;
    if (seen === written) return;
    try {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await replaceFile(join(folder, `${name}.json`), JSON.stringify(seen));
      written = seen;
    } catch (error) {
      if (!hasWarned) place.log.warn({ error: messageOf(error) }, "cannot note how far the database has come");
      hasWarned = true;
    }
  }
  while (!signal.aborted) {
    await write();
    await sleep(WRITE_EVERY_MS, signal);
  }
  await write();
}
