import { NodeAction, type Operation } from "../../../../../libs/api/index.js";
import type { Whole } from "../../../../../libs/api/kinds.js";
import type { Facts, Member } from "../facts/facts.js";
import { combine, type Decision, NOTHING, wakeAt } from "./decision.js";
import { ownerUidOf } from "./operation-names.js";
import { run } from "./operations.js";

const RETRY_NODE_DELETION_MS = 30_000;

/**
 * A machine does not wait long for the deletion of its Node. The operation outlives the machine, and is kept until the
 * Node is gone or a new operation has taken over from it.
 */
function followNodeDeletion(facts: Facts, operation: Whole<Operation>): Decision {
  const { metadata, spec, status } = operation;
  const node = spec.node?.node ?? "";
  const removal = { removeOperations: [operation] };
  if (status.finishedAt === undefined && facts.memberNamed.has(spec.host)) return NOTHING;

  const hasSucceeded = status.finishedAt !== undefined && status.error === "";
  const isNodeGone = facts.view?.nodes.every(({ name }) => name !== node);
  if (hasSucceeded || isNodeGone || facts.memberNamed.has(node)) return removal;

  const retryAtMs = status.finishedAt ? status.finishedAt.getTime() + RETRY_NODE_DELETION_MS : 0;
  if (facts.nowMs < retryAtMs) return wakeAt(retryAtMs);
  const successor = run(facts, { action: NodeAction.DELETE_NODE, node, key: metadata.uid });
  return successor.startOperations?.length ? combine([successor, removal]) : successor;
}

/**
 * Removes the operations that no step of the plan so far depends on. A machine's operations are all kept while it is
 * being worked on, so that a step that is done stays done.
 */
export function removeUnusedOperations(facts: Facts, soFar: Decision, busy: readonly Member[]): Decision {
  const busyUids = new Set(busy.map(({ uid }) => uid));
  const { keepOperations = [], removeOperations = [] } = soFar;
  const accountedFor = new Set([...keepOperations, ...removeOperations.map(({ metadata }) => metadata.name)]);
  const unused = facts.snapshot.operations.filter(
    (operation) => !accountedFor.has(operation.metadata.name) && !busyUids.has(ownerUidOf(operation)),
  );
  return combine(
    unused.map((operation) =>
      operation.spec.node?.action === NodeAction.DELETE_NODE
        ? followNodeDeletion(facts, operation)
        : { removeOperations: [operation] },
    ),
  );
}
