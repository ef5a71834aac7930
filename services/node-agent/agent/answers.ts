import { Answer, NodeAction, type Question } from "../../../libs/api/index.js";
import { durationMs } from "../../../libs/api/units.js";
import { messageOf } from "../../../libs/base/errors.js";
import { withDeadline } from "../../../libs/base/waiting.js";
import { runsOnHeldHost } from "../../../libs/model/kubernetes/held-hosts.js";
import { goalOf } from "./drivers/driver.js";
import type { Journal } from "./journal.js";
import type { KubernetesNode } from "./kubernetes/node.js";
import type { WithHub } from "./kubernetes/step.js";
import type { Reconciler } from "./reconciler.js";
import type { StateFolder } from "./state-folder.js";
import type { HostSystem } from "./system/host-system.js";
import { preview } from "./system/preview.js";

type Parts = Readonly<{
  system: HostSystem;
  kubernetes: KubernetesNode | undefined;
  folder: StateFolder;
  journal: Journal;
  reconciler: Reconciler;
  withHub: WithHub;
}>;

/** The closed set of things that the hub can ask of an agent. */
export async function answer(
  { id, preview: supposed, operation, operationId, input, journalSince }: Question,
  { system, kubernetes, folder, journal, reconciler, withHub }: Parts,
  stop: AbortSignal,
): Promise<Answer> {
  if (operation?.node && kubernetes) {
    const { action, node, version } = operation.node;
    const work = async (): Promise<string> => {
      if (folder.holdUnder(reconciler.assignment) && !runsOnHeldHost(action)) throw new Error("the host is held");
      return withDeadline(stop, durationMs(operation.timeout) || Number.POSITIVE_INFINITY, (signal) =>
        kubernetes.run(operation, input, signal, withHub),
      );
    };
    const word = Object.entries(NodeAction)
      .find(([, value]) => value === action)?.[0]
      .toLowerCase();
    const description = [word, node, version].filter(Boolean).join(" ");
    return Answer.fromPartial({ id, ...(await journal.once(operationId, description, work, stop)) });
  }
  try {
    if (journalSince) return Answer.fromPartial({ id, journal: await journal.since(journalSince) });
    if (supposed) return Answer.fromPartial({ id, ...(await preview(system, goalOf(supposed))) });
    if (operation?.logs) return Answer.fromPartial({ id, output: await system.readLogs(operation.logs) });
    return Answer.fromPartial({ id, error: operation ? "this agent is too old for the operation; upgrade it" : "" });
  } catch (error) {
    return Answer.fromPartial({ id, error: messageOf(error) });
  }
}
