import { toDuration } from "../../libs/api/units.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, tell } from "../output/terminal.js";

type LogsOptions = ProjectOptions & OutputOptions & Readonly<{ unit?: string; lines: number; since?: number }>;

export async function logs(name: string, { project, output, unit = "", lines, since }: LogsOptions): Promise<void> {
  const query = { unit, lines, since: since === undefined ? undefined : toDuration(since) };
  const answer = await withApi("logs", (api) => api.readLogs({ project, name, query }));
  if (output) printData(answer, output);
  else if (answer.lines.length === 0) tell("The journal has no such lines.");
  else print(...answer.lines.map((line) => line.replaceAll("\t", "    ")));
}
