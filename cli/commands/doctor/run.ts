import { stat } from "node:fs/promises";
import { kinds } from "../../../libs/api/kinds.js";
import { messageOf } from "../../../libs/base/errors.js";
import { release } from "../../../libs/base/package-files.js";
import { type ProjectOptions, withApi } from "../../client/connect.js";
import { listAll } from "../../client/resources.js";
import { type OutputOptions, printData } from "../../output/formats.js";
import { print, table } from "../../output/terminal.js";
import { configPath, readConfig } from "../../sdk/config.js";
import { type Finding, finding, ofInstallation, ofProject } from "./findings.js";

export async function doctor({ project, output }: ProjectOptions & OutputOptions): Promise<void> {
  const findings: Finding[] = [];
  // Each stage needs the one before it.
  let stage = "client";
  try {
    const { files } = await readConfig(configPath());
    const isExposed = process.platform !== "win32" && (await stat(files.key)).mode & 0o077;
    findings.push(finding(stage, configPath(), { warning: isExposed && `others can read ${files.key}; chmod 600 it` }));
    stage = "server";
    await withApi("doctor", async (api, connection) => {
      const told = await api.describeInstallation({});
      findings.push(finding(stage, `installation ${told.id} at ${connection.address}`));
      findings.push(...ofInstallation(told, release(), Date.now()));
      stage = "project";
      const providers = await listAll(api, kinds.provider, project);
      const hosts = await listAll(api, kinds.host, project);
      findings.push(...ofProject(providers, hosts, Date.now()));
    });
  } catch (error) {
    findings.push(finding(stage, "", { failed: messageOf(error) }));
  }
  if (output) printData({ items: findings }, output);
  else print(...table(findings.map(({ result, check, message }) => [result, check, message])));
  if (findings.some(({ result }) => result === "failed")) process.exitCode = 1;
}
