// A cluster is not ready while a new machine is missing from the peers of the cluster's other hosts.
import { listSome } from "../../../../libs/base/text.js";
import { type Facts, namesOf } from "./facts/facts.js";
import { type Decision, NOTHING, wait } from "./steps/decision.js";

export function waitForFollowers({ members, reference }: Facts): Decision {
  const unlisted = members.filter(
    ({ hasServed, isLeaving, host }) => hasServed && !isLeaving && host?.status.asPeer?.listed === false,
  );
  if (unlisted.length === 0) return NOTHING;
  const followers = [...new Set(unlisted.flatMap(({ host }) => host?.status.asPeer?.awaited ?? []))];
  return wait(
    reference,
    "PeersPending",
    `${listSome(followers) || "other hosts"} must still add ${listSome(namesOf(unlisted))} to their peers`,
  );
}
