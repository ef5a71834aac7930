// Decides which control-plane hosts may hold the API's floating address, and judges whether exactly one does.
import { conditionFalse, conditionTrue, conditionUnknown, type Verdict } from "../../../../libs/api/conditions.js";
import type { ClusterMembershipSpec, InfrastructureSpec } from "../../../../libs/api/index.js";
import { CONTROL_PLANE, groupOf } from "../../../../libs/api/labels.js";
import { listSome } from "../../../../libs/base/text.js";
import { steadyAddressesOf } from "../../../../libs/model/kubernetes/node-address.js";
import { heldAddressOf } from "../assignment/held-address.js";
import type { MembershipFacts, PlannedMember } from "./membership-facts.js";

const SEVERAL_HOLDERS = "SeveralHolders";
const NO_HOLDER = "NoHolder";
export const ALARMS: readonly string[] = [SEVERAL_HOLDERS, NO_HOLDER];

const addressOf = ({ entry }: PlannedMember): string => entry.node?.addresses[0] ?? "";
const mayHold = ({ entry }: PlannedMember): boolean => entry.node?.mayHoldApiAddress === true;
const namesOf = (members: readonly PlannedMember[]): string[] => members.map(({ entry }) => entry.name);

/** Returns the name of the member that has the API's address as one of its own, or an empty string. */
export function apiAddressOwner(
  members: readonly PlannedMember[],
  infrastructure: InfrastructureSpec | undefined,
): string {
  const address = heldAddressOf(infrastructure);
  const owns = ({ entry, machine, host }: PlannedMember): boolean =>
    entry.node !== undefined &&
    [...entry.node.addresses, ...steadyAddressesOf(machine, host, infrastructure)].includes(address);
  if (address === "") return "";
  return members.find(owns)?.entry.name ?? "";
}

/** Chooses the members on which keepalived runs. Each entry's `mayHoldApiAddress` still has the previous choice. */
export function electable(members: readonly PlannedMember[], facts: MembershipFacts): PlannedMember[] {
  const { infrastructure, firstMachine, machines } = facts;
  if (heldAddressOf(infrastructure) === "") return [];
  const all = members.filter((member) => member.entry.node?.controlPlane && addressOf(member) !== "");
  const joined = all.filter((member) => member.joined);
  if (joined.length === 0) {
    // The only control-plane machine is bound to be the first, so it need not wait to be named as that.
    const isAlone = machines.filter((machine) => groupOf(machine) === CONTROL_PLANE).length === 1;
    const first = all.filter(({ machine }) => (firstMachine === "" ? isAlone : machine.metadata.uid === firstMachine));
    return first.length === 1 && !first[0]?.leaving ? first : [];
  }
  const hears = (one: PlannedMember, other: PlannedMember): boolean =>
    one.host?.status.apiAddress?.peers.includes(addressOf(other)) === true;
  // A silent host may still hold the address. Only one that is being removed is taken to be dead.
  const rivals = joined.filter((member) => member.connected || (mayHold(member) && !member.leaving));
  // A host that does not hear the others' VRRP would take the address too, so it must first be their known peer.
  const isKnown = (one: PlannedMember): boolean =>
    one.connected && rivals.every((other) => other === one || (hears(one, other) && hears(other, one)));
  return joined.filter((member) => mayHold(member) || isKnown(member));
}

/** Says who holds the API's address. There is no verdict for a cluster whose hosts should not hold it. */
export function judgeApiAddress(
  members: readonly PlannedMember[],
  { apiAddressOwner: owner }: ClusterMembershipSpec,
  infrastructure: InfrastructureSpec | undefined,
): Readonly<{ verdict?: Verdict; holders: string[] }> {
  const address = heldAddressOf(infrastructure);
  const all = members.filter(({ entry }) => entry.node?.controlPlane);
  if (address === "" || all.length === 0) return { holders: [] };
  if (owner !== "") return { verdict: conditionTrue("OwnAddress", `${address} is ${owner}'s own`), holders: [owner] };
  const reporting = all.filter(({ connected }) => connected);
  const holders = namesOf(reporting.filter(({ host }) => host?.status.apiAddress?.holdsAddress));
  const troubled = reporting.find(({ host }) => host?.status.apiAddress?.problem);
  const silent = namesOf(all.filter((member) => mayHold(member) && !member.connected));

  function judge(): Verdict {
    if (holders.length > 1)
      return conditionFalse(
        SEVERAL_HOLDERS,
        `${listSome(holders)} all hold the API's address ${address}; let VRRP (IP protocol 112) pass between them`,
      );
    if (troubled)
      return conditionFalse(
        "KeepalivedFailed",
        `${troubled.entry.name} cannot hold the API's address: ${troubled.host?.status.apiAddress?.problem}`,
      );
    if (holders.length === 1) return conditionTrue("Held", `${address} is on ${holders[0]}`);
    if (!all.some(({ joined }) => joined)) return conditionFalse("Starting", "keepalived is starting");
    if (silent.length > 0)
      return conditionUnknown("HolderSilent", `${address} may be on ${listSome(silent)}, with no agent to say so`);
    return conditionFalse(
      NO_HOLDER,
      `no host holds the API's address ${address}; a host takes it once its API server is ready`,
    );
  }
  return { verdict: judge(), holders };
}
