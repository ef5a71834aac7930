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
const POLL_MS = 500;
/** How many lines of kubeadm's last error are kept. */
const ERROR_LINES = 6;

export type KubeadmRun = Readonly<{
  args: readonly string[];
  /** The text of the file to pass as `--config`. */
  config?: string | undefined;
  /** A file to create if kubeadm succeeds. */
  marker?: string;
}>;

export const kubeadmLogPath = ({ stateDir }: NodePlaces): string => join(stateDir, "kubeadm.log");

export async function isKubeadmRunning(): Promise<boolean> {
  const { stdout } = await tryRun(["systemctl", "is-active", UNIT]);
  return /^(de)?activating/.test(stdout);
}

/** Waits for a kubeadm that is still running, which an agent that was killed may have left behind. */
export async function untilKubeadmEnds(signal: AbortSignal): Promise<void> {
  while (await isKubeadmRunning()) {
    await sleep(POLL_MS, signal);
    signal.throwIfAborted();
  }
}

function errorLines(lines: readonly string[]): readonly string[] {
  const failedChecks = lines.filter((line) => line.includes("[ERROR "));
  if (failedChecks.length > 0) return failedChecks;
  const start = lines.findLastIndex((line) => /^(error|\[preflight\] Some fatal errors)/i.test(line));
  return start < 0 ? lines : lines.slice(start, start + ERROR_LINES);
}

/** Extracts the cause of a failure from kubeadm's output, without tokens and without the advice that ends it. */
export function causeIn(output: string): string {
  const lines = output.replace(TOKEN, "(token)").split("\n");
  const isAdvice = (line: string): boolean => /^(To see the stack trace|\[preflight\] If you know)/.test(line);
  const cause = errorLines(lines).filter((line) => !isAdvice(line));
  return lastLines(cause.join("\n"));
}

/** Runs kubeadm as a systemd unit of its own, so that it is not cut short when the agent stops. */
export async function runKubeadm(
  { places, proxyEnvironment, signal }: StepContext,
  { args, config, marker }: KubeadmRun,
): Promise<void> {
  const program = findProgram(places.kubeadm);
  if (program === undefined) throw new Error("kubeadm is not installed");
  const log = kubeadmLogPath(places);
  const variables = join(places.stateDir, "kubeadm.env");
  const configPath = join(places.stateDir, "kubeadm.yaml");

  await untilKubeadmEnds(signal);
  await writeNote(places, log, "");
  // kubeadm copies the proxy variables into its pods, which every viewer of the cluster can read.
  await writeNote(places, variables, environmentFile(withoutLogin(proxyEnvironment)));
  if (config) await writeNote(places, configPath, config);

  const properties = [
    "Type=oneshot",
    "TimeoutStartSec=2h",
    `EnvironmentFile=${variables}`,
    `StandardOutput=append:${log}`,
    ...(marker ? [`ExecStartPost=touch ${marker}`, `ExecStartPost=sync ${marker}`] : []),
    // The configuration may hold a token.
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
