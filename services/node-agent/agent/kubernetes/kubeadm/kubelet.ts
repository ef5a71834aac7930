import { Bootstrap } from "../../../../../libs/api/index.js";
import { readText, replaceFile } from "../../../../../libs/base/files.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { lastLines, run, tryRun } from "../../../../../libs/base/programs.js";
import { KUBEADM_PLACES, readYaml } from "../clients/places.js";
import { passes } from "../clients/probe.js";
import type { StepContext } from "../step.js";
import { kubeletFlags } from "./kubeadm-config.js";
import { untilSteady } from "./patience.js";

export const KUBELET_CONFIG = KUBEADM_PLACES.kubeletConfig;
export const KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env";

/** The flags that kubeadm has chosen stay, and those of `before` give way to those of `after`. */
export function withFlags(file: string, before: readonly string[], after: Readonly<Record<string, string>>): string {
  const [, line = ""] = /^KUBELET_KUBEADM_ARGS="(.*)"$/m.exec(file) ?? [];
  const isReplaced = (flag: string): boolean =>
    [...before, ...Object.keys(after)].includes(flag.slice(2).split("=")[0] ?? "");
  const kept = line.split(/ +(?=--)/).filter((flag) => flag !== "" && !isReplaced(flag));
  const added = sortedEntries(after).map(([name, value]) => `--${name}=${value.replace(/["\\$`]/g, "\\$&")}`);
  return `KUBELET_KUBEADM_ARGS="${[...kept, ...added].sort().join(" ")}"\n`;
}

export async function writeKubeletFlags({ operation }: StepContext, previous: Bootstrap): Promise<void> {
  const { bootstrap = Bootstrap.create() } = operation;
  const before = Object.keys(kubeletFlags(operation, previous));
  const text = withFlags((await readText(KUBELET_FLAGS)) ?? "", before, kubeletFlags(operation, bootstrap));
  await replaceFile(KUBELET_FLAGS, text, 0o644);
}

/** Its pods go on running. */
export async function restartKubelet(context: StepContext): Promise<void> {
  await run(["systemctl", "restart", "kubelet"]);
  const { healthzPort = 10248 } = await readYaml<{ healthzPort?: number }>(KUBELET_CONFIG);
  const isUp = (): Promise<boolean> => passes(`http://127.0.0.1:${healthzPort}/healthz`, context.signal);
  if (healthzPort === 0 || (await untilSteady(context, "kubeletHealthCheck", isUp))) return;
  const { stdout } = await tryRun(["journalctl", "--unit=kubelet", "--output=cat", "--lines=50", "--no-pager"]);
  const errors = stdout.split("\n").filter((line) => /^E\d{4}|error|failed to/i.test(line));
  throw new Error(`the kubelet did not come up: ${lastLines(errors.join("\n") || stdout, 1)}`);
}
