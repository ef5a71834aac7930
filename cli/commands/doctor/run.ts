import { stat } from "node:fs/promises";
import { kinds } from "../../../libs/api/kinds.js";
import { messageOf } from "../../../libs/base/errors.js";
import { release } from "../../../libs/base/package-files.js";
import { withServer } from "../../client/connect.js";
import { listAll } from "../../client/resources.js";
import { EXIT_STATUS } from "../../failure.js";
import { printData } from "../../output/formats.js";
import { printLines, table } from "../../output/terminal.js";
import { configPath, readConfig } from "../../sdk/config.js";
import type { DoctorOptions } from "./command.js";
import { checkInstallation, checkProject, type DoctorFinding, failed, ok, warning } from "./findings.js";

const GROUP_AND_OTHER_PERMISSIONS = 0o077;

async function checkClient(): Promise<DoctorFinding> {
  const { files } = await readConfig(configPath());
  if (process.platform !== "win32") {
    const { mode } = await stat(files.key);
    if (mode & GROUP_AND_OTHER_PERMISSIONS) return warning("client", `others can read ${files.key}; chmod 600 it`);
  }
  return ok("client", configPath());
}

/** Each stage needs the one before it, so the first stage that throws is the last to be reported. */
async function collectFindings(project: string): Promise<DoctorFinding[]> {
  const findings: DoctorFinding[] = [];
  let stage = "client";
  try {
    findings.push(await checkClient());

    stage = "server";
    await withServer("doctor", async ({ system, address }) => {
      const installation = await system.describeInstallation();
      findings.push(ok("server", `installation ${installation.id} at ${address}`));
      findings.push(...checkInstallation(installation, release(), Date.now()));

      stage = "project";
      const providers = await listAll(system, kinds.provider, project);
      const hosts = await listAll(system, kinds.host, project);
      findings.push(...checkProject(providers, hosts, Date.now()));
    });
  } catch (error) {
    findings.push(failed(stage, messageOf(error)));
  }
  return findings;
}

export async function run({ project, output }: DoctorOptions): Promise<void> {
  const findings = await collectFindings(project);
  if (output) printData({ items: findings }, output);
  else printLines(table(findings.map(({ result, check, message }) => [result, check, message])));

  if (findings.some(({ result }) => result === "failed")) process.exitCode = EXIT_STATUS.failure;
}
