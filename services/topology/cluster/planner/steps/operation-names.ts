import type { NodeAction, NodeOperation, Operation, OperationSpec } from "../../../../../libs/api/index.js";
import type { Whole } from "../../../../../libs/api/kinds.js";
import { sha256 } from "../../../../../libs/base/digest.js";
import type { Facts, Member } from "../facts/facts.js";
import { ACTIONS } from "./actions.js";

/** What an agent is to do. A request with no `member` is about the whole cluster. */
export type OperationRequest = Partial<NodeOperation> &
  Readonly<{
    action: NodeAction;
    member?: Member | undefined;
    /** The operation whose output this one needs. */
    input?: OperationRequest;
    /** Distinguishes it from other requests with the same action, version and peer URL. */
    key?: string;
    /** What people can do if it keeps failing. */
    remedy?: string;
    volumeDetachTimeout?: OperationSpec["volumeDetachTimeout"];
  }>;

/** An operation's name follows from what it does, so a plan that is made again asks for the same operation. */
export function operationName(facts: Facts, { action, member, version, peerUrl, key = "" }: OperationRequest): string {
  const ownerUid = member?.uid ?? facts.cluster.metadata.uid;
  const digest = sha256(`${version} ${peerUrl}${key}`).slice(0, 8);
  return `${ownerUid}.${ACTIONS[action].slug}.${digest}`;
}

/** The uid of the machine or cluster that an operation is about. */
export function ownerUidOf({ metadata: { name } }: Whole<Operation>): string {
  return name.slice(0, name.indexOf("."));
}

export function storedOperation(facts: Facts, request: OperationRequest): Whole<Operation> | undefined {
  return facts.operationNamed.get(operationName(facts, request));
}
