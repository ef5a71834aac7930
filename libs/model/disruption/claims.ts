// Says what a claim is for. The stored message has a `task` and a `version`, and only this file interprets the two.
import type { Claim } from "../../api/index.js";

const NODE_TASKS = ["reconfigure", "renew", "roles", "maintain"] as const;

/** Work on a node that keeps its version. */
export type NodeTask = (typeof NODE_TASKS)[number];

export type ClaimPurpose =
  | Readonly<{ kind: "remove" }>
  | Readonly<{ kind: "upgrade"; version: string }>
  /** `version` is the one that the node runs. */
  | Readonly<{ kind: "task"; task: NodeTask; version: string }>;

/** Returns undefined for a claim that does not say what it is for. Nothing may be done because of such a claim. */
export function purposeOf({ task, version, cause }: Claim): ClaimPurpose | undefined {
  if (task !== "") {
    // A later release may know more tasks. Maintenance ends one of those safely, by putting the node back in service.
    const known = NODE_TASKS.find((name) => name === task) ?? "maintain";
    return { kind: "task", task: known, version };
  }
  if (version !== "") return { kind: "upgrade", version };
  // A removal always says why, so a claim whose fields are all unset destroys nothing.
  return cause === "" ? undefined : { kind: "remove" };
}

export function newClaim(machineUid: string, purpose: ClaimPurpose, cause: string, now: Date): Claim {
  return {
    uid: machineUid,
    task: purpose.kind === "task" ? purpose.task : "",
    version: purpose.kind === "remove" ? "" : purpose.version,
    cause,
    since: now,
    drained: false,
    forcedBy: "",
  };
}
