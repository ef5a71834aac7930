import { toDuration } from "../../../libs/api/units.js";
import { withServer } from "../../client/connect.js";
import { printData } from "../../output/formats.js";
import { printLines, printNote } from "../../output/terminal.js";
import type { LogsOptions } from "./command.js";

export async function run(host: string, { project, output, unit, lines, since }: LogsOptions): Promise<void> {
  const query = { unit, lines, since: since === undefined ? undefined : toDuration(since) };
  const journal = await withServer("logs", ({ system }) => system.readLogs({ project, name: host, query }));

  if (output) printData(journal, output);
  else if (journal.lines.length === 0) printNote("The journal has no such lines.");
  else printLines(journal.lines.map((line) => line.replaceAll("\t", "    ")));
}
