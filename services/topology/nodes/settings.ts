// The kubeadm settings that a machine has, and those that it should have.

import { deepEqual } from "fast-equals";
import type { MachineSpec, NodeAction } from "../../../libs/api/index.js";
import { digestOf } from "../../../libs/base/digest.js";
import { effectiveSpec } from "../../../libs/kubernetes/endpoint.js";
import { nodeAddressesOf } from "../../../libs/kubernetes/node-address.js";
import type { OperationWish } from "../cluster/operations.js";
import type { Work } from "../provisioners/provisioner.js";

export type Settings = Pick<MachineSpec, "bootstrap" | "bootstrapSecrets">;
type Subject = Omit<Work, "editor">;

/** A machine that is to be replaced keeps what it has. */
export function wantedSettings({ pass, group, member }: Subject): Settings {
  const { bootstrap } = (!group.isOutdated(member) && group.record?.spec.template) || member.machine.spec;
  const secrets = Object.values(bootstrap?.files ?? {}).flatMap(({ secret }) => secret?.name ?? []);
  return {
    bootstrap,
    bootstrapSecrets: Object.fromEntries(secrets.map((name) => [name, pass.state.secretGeneration(name)])),
  };
}

export function wantedRoles({ group, member }: Subject): string[] {
  return ((!group.isOutdated(member) && group.record?.spec.template) || member.machine.spec).roles;
}

export const settingsDigest = (subject: Subject): string => digestOf(wantedSettings(subject));

export function hasSettings(subject: Subject): boolean {
  const { bootstrap, bootstrapSecrets } = subject.member.machine.spec;
  return deepEqual({ bootstrap, bootstrapSecrets }, wantedSettings(subject));
}

/** An operation with all that kubeadm's configuration is written from. */
export function configured(subject: Subject, action: NodeAction, version: string): OperationWish {
  const { pass, member } = subject;
  const { machine, host, address, peerUrl } = member;
  const spec = effectiveSpec(pass.observed.infrastructure);
  const { name: clusterName, uid: clusterUid } = pass.cluster.metadata;
  return {
    ...{ action, member, version, clusterName, clusterUid, address, peerUrl },
    addresses: nodeAddressesOf(machine, host, spec, pass.state.membership),
    roles: machine.spec.roles,
    bootstrap: wantedSettings(subject).bootstrap,
    previousBootstrap: machine.spec.bootstrap,
    endpoint: spec?.endpoint,
    network: spec?.network,
  };
}
