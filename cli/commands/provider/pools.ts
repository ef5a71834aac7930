import type { ListPoolsResponse } from "../../../libs/api/index.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { printData } from "../../output/formats.js";
import { print, printLines, table } from "../../output/terminal.js";
import type { ShowPoolsOptions } from "./command.js";

const MACHINE_STATES = ["active", "inactive", "unreachable"] as const;

function poolRows({ pools, spareHosts, unreachableHosts }: ListPoolsResponse): string[][] {
  const rows: string[][] = [];
  for (const pool of pools) {
    const poolName = pool.cluster ? `${pool.cluster}/${pool.group}` : "-";
    for (const state of MACHINE_STATES) rows.push(...pool[state].map((name) => [name, poolName, state]));
  }
  rows.push(...spareHosts.map((name) => [name, "-", "spare"]));
  rows.push(...unreachableHosts.map((name) => [name, "-", "unreachable"]));
  return rows;
}

export async function showPools(provider: string, { project, output }: ShowPoolsOptions): Promise<void> {
  const response = await withServer("provider pools", ({ provisioner }) =>
    provisioner.listPools({ project, provider }),
  );
  if (output) {
    printData(printMessage("oakum.provisioner.v1.ListPoolsResponse", response), output);
    return;
  }

  const rows = poolRows(response);
  if (rows.length > 0) printLines(table([["NAME", "POOL", "STATE"], ...rows]));
  else print(`Provider ${provider} has no machines.`);
}
