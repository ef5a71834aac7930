import type { Permit } from "../api/index.js";
import { compareText } from "../base/order.js";
import { count, listSome } from "../base/text.js";

/** A host, as far as permits go. `limits` names each limit that it counts against. */
export type Member = Readonly<{
  name: string;
  limits: readonly string[];
  stateId: string;
  wantsPermit: boolean;
  spentPermit: string;
  held: boolean;
  /** Topology has taken it out of service, so it needs no more room. */
  claimed?: boolean;
  availability: "up" | "down" | "unknown";
  /** Why it has not reached its state. */
  failure: string | undefined;
}>;

export type BudgetState = Readonly<{
  members: readonly Member[];
  /** How many hosts may be out at once, by the limit's name. */
  limits: ReadonlyMap<string, number>;
  permits: ReadonlyMap<string, Permit>;
}>;

export type PermitPlan = Readonly<{
  permits: Map<string, Permit>;
  waiting: string[];
  reason: "Idle" | "Disrupting" | "BudgetUsed" | "Stopped";
  message: string;
}>;

type Obstacle = Pick<PermitPlan, "reason" | "message">;

function stoppedAt({ name, failure }: Member): Obstacle {
  return {
    reason: "Stopped",
    message: `stopped at ${name}, until it has converged or its profile is corrected: ${failure}`,
  };
}

/** Ends the permits that are spent, moves the others to corrected states, and grants what the limits leave room for. */
export function planPermits(state: BudgetState, now: Date, newId: () => string): PermitPlan {
  const members = [...state.members].sort((a, b) => compareText(a.name, b.name));
  const permits = new Map<string, Permit>();
  const failed: Member[] = [];
  for (const member of members) {
    const permit = state.permits.get(member.name);
    if (permit === undefined || permit.id === member.spentPermit) continue;
    const corrected = member.stateId !== permit.stateId;
    permits.set(member.name, corrected ? { ...permit, id: newId(), stateId: member.stateId } : permit);
    if (member.failure !== undefined) failed.push(member);
  }
  const out = members.filter(
    ({ name, availability, claimed }) => permits.has(name) || availability !== "up" || claimed,
  );

  function obstacleTo(member: Member): Obstacle | undefined {
    if (member.claimed) return undefined;
    // A host that is down takes nothing from the others. It only waits for those that are trying the same state.
    const matters = (other: Member): boolean =>
      member.availability === "up" || (permits.has(other.name) && other.stateId === member.stateId);
    for (const limit of member.limits) {
      const counts = (other: Member): boolean => other.limits.includes(limit) && matters(other);
      const failure = failed.find(counts);
      if (failure) return stoppedAt(failure);
      const [most, others] = [state.limits.get(limit) ?? 1, out.filter(counts)];
      if (others.length < most) continue;
      const causes = others.map(({ name, availability, claimed }) =>
        claimed || permits.has(name)
          ? `${name} ${claimed ? "is being worked on" : "has a permit"}`
          : `${name} ${availability === "down" ? "has a service down" : "does not report"}`,
      );
      return {
        reason: "BudgetUsed",
        message: `${limit} lets ${count(most, "host")} be out at once, and ${listSome(causes, 3)}`,
      };
    }
    return undefined;
  }

  const wanting = members.filter(
    (m) => m.wantsPermit && !m.held && m.availability !== "unknown" && !permits.has(m.name),
  );
  const [waiting, obstacles]: [string[], Obstacle[]] = [[], []];
  // Those that are down come first: mending them is what makes room.
  for (const member of ["down", "up"].flatMap((turn) => wanting.filter(({ availability }) => availability === turn))) {
    const obstacle = obstacleTo(member);
    if (obstacle) {
      waiting.push(member.name);
      obstacles.push(obstacle);
      continue;
    }
    permits.set(member.name, { id: newId(), stateId: member.stateId, since: now });
    if (!out.includes(member)) out.push(member);
  }

  const [obstacle] = [...failed.map(stoppedAt), ...obstacles];
  if (obstacle) return { permits, waiting, ...obstacle };
  if (permits.size === 0) return { permits, waiting, reason: "Idle", message: "" };
  return { permits, waiting, reason: "Disrupting", message: `permits are with ${listSome([...permits.keys()])}` };
}
