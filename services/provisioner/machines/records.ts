// Creates, updates and destroys the machines of clusters, as the topology service asks. Each call is safe to repeat.

import { status } from "@grpc/grpc-js";
import { deepEqual } from "fast-equals";
import { conditionOf, MEMBER, PROGRESSING, withClusterConditions } from "../../../libs/api/conditions.js";
import { Life, type Machine, type Reference, Removal } from "../../../libs/api/index.js";
import { DEFAULT_PROJECT, kinds, MEMBER_FINALIZER, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { inPlacePartOf } from "../../../libs/model/machine/in-place.js";
import { newMachine } from "../../../libs/model/machine/records.js";
import { isName } from "../../../libs/model/manifest/field.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import { ApiError, failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Store } from "../../../libs/store/store.js";
import { relyOn, update } from "../../../libs/store/writes.js";

/** Returns a machine as it was written, with the revision that its commit got. */
export function atRevision(machine: Whole<Machine>, revision: number): Machine {
  return { ...machine, metadata: { ...machine.metadata, revision } };
}

export async function createMachine(store: Store, given: Machine, actor: string): Promise<Machine> {
  const { metadata, spec } = kinds.machine.complete(given);
  const { name, owner } = metadata;
  const project = metadata.project || DEFAULT_PROJECT;
  if (!isName(name)) throw invalidArgument("metadata.name", `${quote(name)} is not a name`);

  const existing = await store.get(kinds.machine, project, name);
  if (existing) {
    if (existing.metadata.owner?.uid === owner?.uid && deepEqual(existing.spec, spec)) return existing;
    throw new ApiError(status.ALREADY_EXISTS, "NAME_TAKEN", `another Machine is named ${name}`);
  }
  const provider = await store.get(kinds.provider, project, spec.provider);
  if (provider === undefined) {
    throw failedPrecondition("NO_PROVIDER", `there is no Provider named ${spec.provider}; declare it`);
  }

  const write = newMachine({ ...metadata, project }, spec, capabilitiesOf(provider.spec).isSimulated);
  const message = owner ? `for ${owner.kind} ${owner.name}` : "";
  const events = [{ subject: referenceTo(kinds.machine, write.resource), reason: "Created", message }];
  const revision = await store.commit({ writes: [relyOn(kinds.provider, provider), write], events, actor });
  return atRevision(write.resource, revision);
}

/**
 * Ends a machine's membership of its cluster, and makes it dying. Resolves to undefined if the machine is already gone.
 */
export async function destroyMachine(
  store: Store,
  target: Reference,
  actor: string,
  keepInstance = false,
): Promise<Machine | undefined> {
  if (target.uid === "") throw invalidArgument("uid", "is required, so that a later machine of the same name is safe");
  const machine = await store.get(kinds.machine, target.project || DEFAULT_PROJECT, target.name);
  if (machine?.metadata.uid !== target.uid) return undefined;

  const finalizers = machine.metadata.finalizers.filter((name) => name !== MEMBER_FINALIZER);
  const life = machine.status.life === Life.ALIVE ? Life.DYING : machine.status.life;
  const removal =
    keepInstance && machine.status.instanceId !== ""
      ? Removal.fromPartial({ ...machine.status.removal, keepInstance })
      : machine.status.removal;
  const write = update(kinds.machine, machine, {
    metadata: { ...machine.metadata, finalizers, deletingSince: new Date() },
    status: { ...machine.status, life, removal },
  });
  if (write.op === "keep") return machine;

  const message = keepInstance ? "its instance is kept" : "no longer wanted";
  const events = [{ subject: referenceTo(kinds.machine, machine), reason: "DeletionRequested", message }];
  return atRevision(write.resource, await store.commit({ writes: [write], events, actor }));
}

/**
 * Stores those parts of a machine that its cluster may change in place. Resolves to undefined if the machine is gone.
 */
export async function updateMachine(store: Store, given: Machine, actor: string): Promise<Machine | undefined> {
  const wanted = kinds.machine.complete(given);
  const { project, name, uid, labels, annotations } = wanted.metadata;
  const machine = await store.get(kinds.machine, project || DEFAULT_PROJECT, name);
  if (machine?.metadata.uid !== uid) return undefined;

  const fromCluster = { member: conditionOf(wanted, MEMBER), failure: conditionOf(wanted, PROGRESSING) };
  const conditions = withClusterConditions(machine.status.conditions, fromCluster, new Date());
  const { versions, roles, bootstrap, bootstrapSecrets } = wanted.spec;
  const write = update(kinds.machine, machine, {
    metadata: { ...machine.metadata, labels, annotations },
    spec: { ...machine.spec, ...inPlacePartOf(wanted.spec), versions, roles, bootstrap, bootstrapSecrets },
    status: { ...machine.status, conditions, version: wanted.status.version },
  });
  return write.op === "keep" ? machine : atRevision(write.resource, await store.commit({ writes: [write], actor }));
}
