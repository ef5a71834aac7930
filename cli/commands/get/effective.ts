// `oakum get host NAME --effective`.
import type { EffectiveProfile, Origin } from "../../../libs/api/index.js";
import { entryOf } from "../../../libs/api/labels.js";
import { printMessage, printSection } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { printData } from "../../output/formats.js";
import { printLines, table, warn } from "../../output/terminal.js";
import type { GetOptions } from "./command.js";

const MAX_VALUE_LENGTH = 40;

function describePart({ part }: Origin, values: EffectiveProfile["values"]): string {
  if (!part.startsWith("value ")) return part;
  const value = JSON.stringify(entryOf(values, part.slice("value ".length)) ?? null);
  return `${part} = ${value.length > MAX_VALUE_LENGTH ? `${value.slice(0, MAX_VALUE_LENGTH)}…` : value}`;
}

function describeOthers({ overrides, skipped }: Origin): string {
  const overridden = overrides.map((source) => `overrides ${source}`);
  return [...overridden, ...skipped.map((source) => `its condition in ${source} is false`)].join("; ");
}

export async function printEffectiveProfile(name: string, { project, output }: GetOptions): Promise<void> {
  const { spec, values, origins, problems } = await withServer("get", ({ topology }) =>
    topology.getEffectiveProfile({ project, name }),
  );
  const merged = printSection("oakum.nodeagent.v1.HostProfileSpec", spec ?? {});
  if (output) {
    const printedOrigins = origins.map((origin) => printMessage("oakum.nodeagent.v1.Origin", origin));
    printData({ values, spec: merged, origins: printedOrigins, problems }, output);
    return;
  }

  warn(problems.map((problem) => `the host keeps its last state: ${problem}`));
  const rows = origins.map((origin) => [
    describePart(origin, values),
    origin.from.join("; ") || "-",
    describeOthers(origin),
  ]);
  printLines([...table([["PART", "FROM", "NOTE"], ...rows]), ""]);
  printData(merged, "yaml");
}
