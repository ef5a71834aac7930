// The kubeadm settings that a machine has, and those that it should have.
import { deepEqual } from "fast-equals";
import type { MachineSpec, NodeAction } from "../../../../../libs/api/index.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import { effectiveSpec } from "../../../../../libs/model/kubernetes/endpoint.js";
import type { Facts, GroupFacts, Member } from "../facts/facts.js";
import type { OperationRequest } from "./operation-names.js";

type KubeadmSettings = Pick<MachineSpec, "bootstrap" | "bootstrapSecrets">;

/** One machine, with its group and cluster. */
export type MemberContext = Readonly<{ facts: Facts; group: GroupFacts; member: Member }>;

/** A machine that is to be replaced keeps what it has. */
export function wantedSpec({ group, member }: MemberContext): MachineSpec {
  const template = group.outdated.has(member) ? undefined : group.record?.spec.template;
  return template ?? member.machine.spec;
}

export function wantedSettings(context: MemberContext): KubeadmSettings {
  const { bootstrap } = wantedSpec(context);
  const secretNames = Object.values(bootstrap?.files ?? {}).flatMap(({ secret }) => secret?.name ?? []);
  const generations = secretNames.map((name) => [name, context.facts.snapshot.secretGeneration(name)] as const);
  return { bootstrap, bootstrapSecrets: Object.fromEntries(generations) };
}

export function wantedSettingsDigest(context: MemberContext): string {
  return digestOf(wantedSettings(context));
}

export function hasWantedSettings(context: MemberContext): boolean {
  const { bootstrap, bootstrapSecrets } = context.member.machine.spec;
  return deepEqual({ bootstrap, bootstrapSecrets }, wantedSettings(context));
}

/** A request with all that kubeadm's configuration is written from. */
export function kubeadmRequest(
  context: MemberContext,
  action: NodeAction,
  version: string,
): OperationRequest & Readonly<{ member: Member }> {
  const { facts, member } = context;
  const infrastructure = effectiveSpec(facts.infrastructure);
  return {
    action,
    member,
    version,
    clusterName: facts.cluster.metadata.name,
    clusterUid: facts.cluster.metadata.uid,
    address: member.address,
    addresses: [...member.addresses],
    providerId: member.machine.status.providerId || undefined,
    peerUrl: member.peerUrl,
    roles: member.machine.spec.roles,
    bootstrap: wantedSpec(context).bootstrap,
    previousBootstrap: member.machine.spec.bootstrap,
    endpoint: infrastructure?.endpoint,
    network: infrastructure?.network,
  };
}
