import { Bootstrap } from "../../../../../libs/api/index.js";
import { readText, replaceFile } from "../../../../../libs/base/files.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { lastLines, run, tryRun } from "../../../../../libs/base/programs.js";
import { KUBEADM_PLACES, readYaml } from "../clients/places.js";
import { isProbeOk } from "../clients/probe.js";
import type { StepContext } from "../step.js";
import { untilSteady } from "./health-waits.js";
import { kubeletFlags } from "./kubeadm-config.js";

export const KUBELET_CONFIG = KUBEADM_PLACES.kubeletConfig;
export const KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env";
const DEFAULT_HEALTH_PORT = 10248;

/**
 * Rewrites the text of kubeadm's file of kubelet flags. The flags named in `before` give way to those of `after`, and
 * the flags that kubeadm has chosen stay.
 */
export function withFlags(file: string, before: readonly string[], after: Readonly<Record<string, string>>): string {
  const [, line = ""] = /^KUBELET_KUBEADM_ARGS="(.*)"$/m.exec(file) ?? [];
  const replaced = new Set([...before, ...Object.keys(after)]);
  const nameOf = (flag: string): string => flag.slice("--".length).split("=")[0] ?? "";
  const kept = line.split(/ +(?=--)/).filter((flag) => flag !== "" && !replaced.has(nameOf(flag)));
  const added = sortedEntries(after).map(([name, value]) => `--${name}=${value.replace(/["\\$`]/g, "\\$&")}`);
  return `KUBELET_KUBEADM_ARGS="${[...kept, ...added].sort().join(" ")}"\n`;
}

export async function writeKubeletFlags({ operation }: StepContext, previous: Bootstrap): Promise<void> {
  const { bootstrap = Bootstrap.create() } = operation;
  const before = Object.keys(kubeletFlags(operation, previous));
  const text = withFlags((await readText(KUBELET_FLAGS)) ?? "", before, kubeletFlags(operation, bootstrap));
  await replaceFile(KUBELET_FLAGS, text, 0o644);
}

/** Restarts the kubelet, and waits until it is healthy. Its pods go on running. */
export async function restartKubelet(context: StepContext): Promise<void> {
  await run(["systemctl", "restart", "kubelet"]);
  const { healthzPort = DEFAULT_HEALTH_PORT } = await readYaml<{ healthzPort?: number }>(KUBELET_CONFIG);
  // Port zero turns the health endpoint off.
  if (healthzPort === 0) return;
  const isUp = (): Promise<boolean> => isProbeOk(`http://127.0.0.1:${healthzPort}/healthz`, context.signal);
  if (await untilSteady(context, "kubeletHealthCheck", isUp)) return;

  const { stdout } = await tryRun(["journalctl", "--unit=kubelet", "--output=cat", "--lines=50", "--no-pager"]);
  const errors = stdout.split("\n").filter((line) => /^E\d{4}|error|failed to/i.test(line));
  throw new Error(`the kubelet did not come up: ${lastLines(errors.join("\n") || stdout, 1)}`);
}
