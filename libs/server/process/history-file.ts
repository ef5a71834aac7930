// Records in the data folder the latest revision of the database that a process has seen. At its next start, the
// process compares that mark with the database, to notice if the database has gone back in time.
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../base/errors.js";
import { namesIn, readJson, replaceFile } from "../../base/files.js";
import { sleep } from "../../base/waiting.js";
import type { History, Mark } from "../../store/history.js";
import type { Logger } from "../../telemetry/log.js";

type MarkLocation = Readonly<{ dataDir: string; installationId: string; log: Logger }>;

const WRITE_EVERY_MS = 250;

/** A data folder can outlive its database and be used with a new one, so each installation has a folder of its own. */
const folderOf = ({ dataDir, installationId }: MarkLocation): string => join(dataDir, "history", installationId);

/** Reads the marks of all the services that share the data folder. */
export async function readKeptMarks(location: MarkLocation): Promise<Mark[]> {
  function warn(error: unknown): undefined {
    location.log.warn({ error: messageOf(error) }, "cannot read how far the database had come at the last stop");
    return undefined;
  }
  const folder = folderOf(location);
  const names = (await namesIn(folder).catch(warn)) ?? [];
  const marks = await Promise.all(
    names.filter((name) => name.endsWith(".json")).map((name) => readJson<Mark>(join(folder, name)).catch(warn)),
  );
  return marks.filter((mark): mark is Mark => Number.isSafeInteger(mark?.era) && Number.isSafeInteger(mark?.revision));
}

/** Writes the mark whenever it has moved, and a last time once the signal has aborted. */
export async function keepMark(
  history: History,
  name: string,
  location: MarkLocation,
  signal: AbortSignal,
): Promise<void> {
  const folder = folderOf(location);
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
      if (!hasWarned) location.log.warn({ error: messageOf(error) }, "cannot note how far the database has come");
      hasWarned = true;
    }
  }
  while (!signal.aborted) {
    await write();
    await sleep(WRITE_EVERY_MS, signal);
  }
  await write();
}
