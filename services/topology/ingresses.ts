import { conditionOf, READY } from "../../libs/api/conditions.js";
import { ConditionStatus } from "../../libs/api/index.js";
import { listSome } from "../../libs/base/text.js";
import { hasPartIn } from "../../libs/machines/ingresses.js";
import type { Member } from "./observe.js";
import type { Pass } from "./pass.js";

/** Whether no ingress sends a machine connections any more, or keeps its address there. Nothing is drained before that. */
export function isWithdrawn(pass: Pass, { name, group, reference, machine }: Member): boolean {
  const { spec, status } = pass.observed.infrastructure ?? {};
  if (!hasPartIn(spec?.ingresses ?? [], group) || !machine.status.firstReadyAt || status?.withdrawn.includes(name))
    return true;
  const cause = status?.ingresses
    .flatMap(({ conditions }) => conditions)
    .find((condition) => condition.status !== ConditionStatus.TRUE);
  pass.wait(
    reference,
    "Withdrawing",
    `${name} is being taken out of its ingresses${cause ? `: ${cause.message}` : ""}`,
  );
  return false;
}

export function noteIngresses(pass: Pass): void {
  const { spec, status } = pass.observed.infrastructure ?? {};
  const troubled = (status?.ingresses ?? []).flatMap((ingress) => {
    const ready = conditionOf({ ...pass.cluster, status: ingress }, READY);
    return ready?.status === ConditionStatus.TRUE ? [] : `the ingress ${ingress.name}: ${ready?.message}`;
  });
  const isLate = ({ name, group, leaving, claim, machine }: Member): boolean =>
    !leaving &&
    !claim &&
    Boolean(machine.status.firstReadyAt) &&
    hasPartIn(spec?.ingresses ?? [], group) &&
    !status?.serving.includes(name);
  const late = pass.observed.members.filter(isLate).map(({ name }) => name);
  if (troubled.length === 0 && late.length > 0)
    troubled.push(`${listSome(late)} must still take part in the ingresses`);
  for (const message of troubled) pass.wait(pass.subject, "IngressPending", message);
}

/** Whether a machine may run kubeadm's init or join, or be added to etcd. If not, it says what it waits for. */
export function mayJoin(pass: Pass, { name, reference, address, machine }: Member): boolean {
  if (machine.status.simulated || address !== "") return true;
  const networks = pass.observed.infrastructure?.spec.network?.nodes ?? [];
  const where = networks.length > 0 ? ` in ${networks.join(" or ")}; give its host one` : " yet";
  pass.wait(reference, "NoNodeAddress", `${name} has no address${where}`);
  return false;
}
