import type { Permit, Waves } from "../../api/index.js";
import { compareText } from "../../base/order.js";
import { count, listSome } from "../../base/text.js";
import type { Member } from "./member.js";
import { countProofs, waveAheadOf } from "./waves.js";

export type BudgetState = Readonly<{
  members: readonly Member[];
  /** How many hosts may be out at once, by the limit's name. */
  limits: ReadonlyMap<string, number>;
  permits: ReadonlyMap<string, Permit>;
  waves?: Waves | undefined;
}>;

export type PermitPlan = Readonly<{
  permits: Map<string, Permit>;
  waiting: string[];
  waves: Waves | undefined;
  reason: "Idle" | "Disrupting" | "BudgetUsed" | "InWaves" | "Stopped";
  message: string;
}>;

type Obstacle = Pick<PermitPlan, "reason" | "message">;

function stoppedAt({ name, failure, remedy = "it has converged or its profile is corrected" }: Member): Obstacle {
  return { reason: "Stopped", message: `stopped at ${name}, until ${remedy}: ${failure}` };
}

function sharesLimit(a: Member, b: Member): boolean {
  return a.limits.some((limit) => b.limits.includes(limit));
}

/** Ends the permits that are spent, and passes the others on to corrected states. */
function standingPermits(members: readonly Member[], state: BudgetState, newId: () => string): Map<string, Permit> {
  const permits = new Map<string, Permit>();
  let isWavePassedOn = false;
  for (const { name, stateId, spentPermit, terms } of members) {
    const permit = state.permits.get(name);
    if (permit === undefined || permit.id === spentPermit) continue;
    if (stateId === permit.stateId) {
      permits.set(name, permit);
      continue;
    }
    // The corrected state has proved nothing yet, so of a whole wave only one host keeps its turn.
    if (permit.wavesOnly && isWavePassedOn) continue;
    isWavePassedOn ||= permit.wavesOnly ?? false;
    permits.set(name, { ...permit, minReady: terms?.minReady, id: newId(), stateId });
  }
  return permits;
}

/** Grants what the limits leave room for, and what the waves have grown to. */
export function planPermits(state: BudgetState, now: Date, newId: () => string): PermitPlan {
  const members = [...state.members].sort((a, b) => compareText(a.name, b.name));
  const permits = standingPermits(members, state, newId);
  const waves = countProofs(members, state.permits, state.waves);
  const holders = members.filter(({ name }) => permits.has(name));
  // A restore ends all permits, and must not set a change going again that has failed.
  const failed = members.filter(
    ({ name, failure, hasFailedChange }) => failure !== undefined && (permits.has(name) || hasFailedChange),
  );
  const warners = members.filter(({ warnsCohort }) => warnsCohort);
  const out = members.filter(
    ({ name, availability, claimed }) => permits.has(name) || availability !== "up" || claimed,
  );

  /** A host that is down takes nothing from the others. It only waits for those that are trying the same state. */
  function matters(other: Member, member: Member): boolean {
    return member.availability === "up" || (permits.has(other.name) && other.stateId === member.stateId);
  }

  function lackOfRoom(member: Member): string | undefined {
    for (const limit of member.limits) {
      const most = state.limits.get(limit) ?? 1;
      const others = out.filter((other) => other.limits.includes(limit) && matters(other, member));
      if (others.length < most) continue;
      const causes = others.map(({ name, availability, claimed }) =>
        claimed || permits.has(name)
          ? `${name} ${claimed ? "is being worked on" : "has a permit"}`
          : `${name} ${availability === "down" ? "has a service down" : "does not report"}`,
      );
      return `${limit} lets ${count(most, "host")} be out at once, and ${listSome(causes, 3)}`;
    }
    return undefined;
  }

  function obstacleTo(member: Member): Obstacle | undefined {
    if (member.claimed || member.limits.length === 0) return undefined;
    const isPeer = (other: Member): boolean => sharesLimit(member, other) && matters(other, member);
    const warnsIt = (other: Member): boolean => other.cohort === member.cohort && member.availability === "up";
    const failure = failed.find(isPeer) ?? warners.find(warnsIt);
    if (failure) return stoppedAt(failure);
    const { needs = "room" } = member;
    const lack = needs === "wave" ? undefined : lackOfRoom(member);
    if (lack) return { reason: "BudgetUsed", message: lack };
    const ahead = needs === "room" ? undefined : waveAheadOf(member, holders.filter(isPeer), waves);
    return ahead === undefined ? undefined : { reason: "InWaves", message: ahead };
  }

  const wanting = members.filter(
    (m) => m.wantsPermit && !m.held && m.availability !== "unknown" && !permits.has(m.name),
  );
  const waiting: string[] = [];
  const obstacles: Obstacle[] = [];
  // Those that are down come first: mending them is what makes room.
  for (const member of ["down", "up"].flatMap((turn) => wanting.filter(({ availability }) => availability === turn))) {
    const obstacle = obstacleTo(member);
    if (obstacle) {
      waiting.push(member.name);
      obstacles.push(obstacle);
      continue;
    }
    const permit = { id: newId(), stateId: member.stateId, since: now, minReady: undefined, ...member.terms };
    permits.set(member.name, member.needs === "wave" ? { ...permit, wavesOnly: true } : permit);
    holders.push(member);
    if (!out.includes(member)) out.push(member);
  }

  const [obstacle] = [...failed.map(stoppedAt), ...obstacles];
  if (obstacle) return { permits, waiting, waves, ...obstacle };
  if (permits.size === 0) return { permits, waiting, waves: undefined, reason: "Idle", message: "" };
  return {
    permits,
    waiting,
    waves,
    reason: "Disrupting",
    message: `permits are with ${listSome([...permits.keys()])}`,
  };
}
