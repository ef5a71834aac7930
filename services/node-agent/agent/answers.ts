import { Answer, NodeAction, type OperationSpec, type Question } from "../../../libs/api/index.js";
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

type AnswerParts = Readonly<{
  system: HostSystem;
  kubernetes: KubernetesNode | undefined;
  folder: StateFolder;
  journal: Journal;
  reconciler: Reconciler;
  withHub: WithHub;
}>;

/** Returns the operation's line in the journal, such as `drain worker-1`. */
function describeOperation({ action, node, version }: NonNullable<OperationSpec["node"]>): string {
  const [actionName] = Object.entries(NodeAction).find(([, value]) => value === action) ?? [];
  return [actionName?.toLowerCase(), node, version].filter(Boolean).join(" ");
}

/** Answers one question of the hub. These are the only things that the hub can ask of an agent. */
export async function answer(
  { id, preview: previewed, operation, operationId, input, journalSince }: Question,
  { system, kubernetes, folder, journal, reconciler, withHub }: AnswerParts,
  stop: AbortSignal,
): Promise<Answer> {
  if (operation?.node && kubernetes) {
    const { action } = operation.node;
    const timeoutMs = durationMs(operation.timeout) || Number.POSITIVE_INFINITY;
    const runOperation = async (): Promise<string> => {
      if (folder.holdUnder(reconciler.assignment) && !runsOnHeldHost(action)) throw new Error("the host is held");
      return withDeadline(stop, timeoutMs, (signal) => kubernetes.run(operation, input, signal, withHub));
    };
    const outcome = await journal.once(operationId, describeOperation(operation.node), runOperation, stop);
    return Answer.fromPartial({ id, ...outcome });
  }

  try {
    if (journalSince) return Answer.fromPartial({ id, journal: await journal.since(journalSince) });
    if (previewed) return Answer.fromPartial({ id, ...(await preview(system, goalOf(previewed))) });
    if (operation?.logs) return Answer.fromPartial({ id, output: await system.readLogs(operation.logs) });
    return Answer.fromPartial({ id, error: operation ? "this agent is too old for the operation; upgrade it" : "" });
  } catch (error) {
    return Answer.fromPartial({ id, error: messageOf(error) });
  }
}
