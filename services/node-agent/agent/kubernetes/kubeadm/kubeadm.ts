import { rm } from "node:fs/promises";
import { join } from "node:path";
import { readText } from "../../../../../libs/base/files.js";
import { findProgram, lastLines, tryRun } from "../../../../../libs/base/programs.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { environmentFile, withoutLogin } from "../../../../../libs/model/profile/proxy-files.js";
import type { NodePlaces } from "../clients/places.js";
import type { StepContext } from "../step.js";
import { writeNote } from "./node-notes.js";

const UNIT = "oakum-kubeadm.service";
const TOKEN = /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g;

/** `config` is passed as `--config`. `marker` is a file to make if kubeadm succeeds. */
export type KubeadmRun = Readonly<{ args: readonly string[]; config?: string | undefined; marker?: string }>;

export const kubeadmLogPath = ({ stateDir }: NodePlaces): string => join(stateDir, "kubeadm.log");

export async function isKubeadmRunning(): Promise<boolean> {
  return /^(de)?activating/.test((await tryRun(["systemctl", "is-active", UNIT])).stdout);
}

/** An agent that was killed may have left one running. */
export async function untilKubeadmEnds(signal: AbortSignal): Promise<void> {
  while (await isKubeadmRunning()) {
    await sleep(500, signal);
    signal.throwIfAborted();
  }
}

/** kubeadm ends with advice and a trace, which would crowd out the cause. */
export function causeIn(output: string): string {
  const lines = output.replace(TOKEN, "(token)").split("\n");
  const start = lines.findLastIndex((line) => /^(error|\[preflight\] Some fatal errors)/i.test(line));
  const checks = lines.filter((line) => line.includes("[ERROR "));
  const told = checks.length > 0 ? checks : start < 0 ? lines : lines.slice(start, start + 6);
  return lastLines(told.filter((line) => !/^(To see the stack trace|\[preflight\] If you know)/.test(line)).join("\n"));
}

/** Runs kubeadm as a unit of its own, so that it is not cut short when the agent stops. */
export async function runKubeadm(
  { places, proxyEnvironment, signal }: StepContext,
  { args, config, marker }: KubeadmRun,
): Promise<void> {
  const program = findProgram(places.kubeadm);
  if (program === undefined) throw new Error("kubeadm is not installed");
  const inState = (name: string): string => join(places.stateDir, name);
  const log = kubeadmLogPath(places);
  const variables = inState("kubeadm.env");
  const configPath = inState("kubeadm.yaml");
  await untilKubeadmEnds(signal);
  await writeNote(places, log, "");
  // kubeadm copies these into its pods, which every viewer of the cluster can read.
  await writeNote(places, variables, environmentFile(withoutLogin(proxyEnvironment)));
  if (config) await writeNote(places, configPath, config);
  const properties = [
    "Type=oneshot",
    "TimeoutStartSec=2h",
    `EnvironmentFile=${variables}`,
    `StandardOutput=append:${log}`,
    ...(marker ? [`ExecStartPost=touch ${marker}`, `ExecStartPost=sync ${marker}`] : []),
    // It may hold a token.
    `ExecStopPost=rm -f ${configPath}`,
  ];
  const { code, stderr } = await tryRun(
    [
      "systemd-run",
      "--quiet",
      "--collect",
      `--unit=${UNIT}`,
      ...properties.map((property) => `--property=${property}`),
      "--",
      program,
      ...args,
      ...(config ? [`--config=${configPath}`] : []),
    ] as [string, ...string[]],
    { signal },
  );
  await rm(variables, { force: true });
  if (code !== 0) throw new Error(`kubeadm ${args[0]} failed: ${causeIn((await readText(log)) || stderr)}`);
}
