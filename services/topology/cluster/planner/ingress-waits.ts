// A cluster is not ready while one of its shared addresses is not: an ingress's, or that of its API.
import { API_ADDRESS_HELD, conditionOf, READY } from "../../../../libs/api/conditions.js";
import { ConditionStatus, type IngressStatus } from "../../../../libs/api/index.js";
import { knownReason } from "../../../../libs/api/reasons.js";
import { listSome } from "../../../../libs/base/text.js";
import { hasPartIn } from "../../../../libs/model/machine/ingresses.js";
import { type Facts, namesOf } from "./facts/facts.js";
import { combine, type Decision, NOTHING, wait } from "./steps/decision.js";

function whyNotSettled({ conditions, balancers }: IngressStatus, { memberNamed }: Facts): string | undefined {
  const ready = conditions.find(({ type }) => type === READY);
  if (ready?.status !== ConditionStatus.TRUE) return ready?.message ?? "it has not been set up yet";

  // The status has not caught up with a machine's removal, which will make the other balancers reload.
  const gone = balancers.map(({ name }) => name).filter((name) => !memberNamed.has(name));
  return gone.length > 0 ? `it must still drop ${listSome(gone)}` : undefined;
}

function ingressProblems(facts: Facts): string[] {
  const { infrastructure, members } = facts;
  if (infrastructure === undefined) return [];
  const { spec, status } = infrastructure;
  const problems = status.ingresses.flatMap((ingress) => {
    const cause = whyNotSettled(ingress, facts);
    return cause === undefined ? [] : `the ingress ${ingress.name}: ${cause}`;
  });
  if (problems.length > 0) return problems;

  const serving = new Set(status.serving);
  const inService = members.filter(({ hasServed, isLeaving, claim }) => hasServed && !isLeaving && !claim);
  const late = inService.filter(({ name, group }) => hasPartIn(spec.ingresses, group) && !serving.has(name));
  return late.length > 0 ? [`${listSome(namesOf(late))} must still take part in the ingresses`] : [];
}

function waitForApiAddress({ snapshot, infrastructure, initializedAt, reference }: Facts): Decision {
  const [ofBalancer] = infrastructure?.status.apiBalancer?.conditions ?? [];
  const condition = ofBalancer ?? conditionOf(snapshot.membership, API_ADDRESS_HELD);
  if (initializedAt === undefined || condition?.status !== ConditionStatus.FALSE) return NOTHING;
  return wait(reference, knownReason(condition.reason), condition.message);
}

export function waitForSharedAddresses(facts: Facts): Decision {
  const ingressWaits = ingressProblems(facts).map((message) => wait(facts.reference, "IngressPending", message));
  return combine([...ingressWaits, waitForApiAddress(facts)]);
}
