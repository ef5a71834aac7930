import { status } from "@grpc/grpc-js";
import { deepEqual } from "fast-equals";
import {
  Instance,
  type InstanceClaim,
  type InstanceInfo,
  Life,
  type Machine,
  type MachineStatus,
} from "../../../libs/api/index.js";
import { instanceClaimKind, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { sha256 } from "../../../libs/base/digest.js";
import { isAddress } from "../../../libs/base/networks.js";
import { quote } from "../../../libs/base/text.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { statusReport } from "../../../libs/model/machine/records.js";
import { ApiError, failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Write } from "../../../libs/store/writes.js";
import { create } from "../../../libs/store/writes.js";
import { checkedInterfaces } from "../containers/host-network.js";
import { editStatus, type MachineEdit, noChange, requireInstance } from "../edits/edit.js";

const MAX_INFO_BYTES = 128 * 1024;
const MAX_PROFILES = 100;
const MAX_PROFILE_NAME_LENGTH = 255;
/** kubeadm writes the id into the kubelet's command line as it is, so it may hold no space and no quote. */
const PROVIDER_ID = /^[\w.:/@+=,%~-]{0,512}$/;

/**
 * Returns the name of the InstanceClaim that reserves an instance's id. Two machines with one id would destroy each
 * other's instance.
 */
export function claimNameOf({ spec }: Whole<Machine>, instanceId: string): string {
  return sha256(JSON.stringify([spec.provider, spec.container?.host, instanceId])).slice(0, 40);
}

export function instanceOf(machine: Whole<Machine>): Instance {
  requireInstance(machine);
  return Instance.fromPartial({ ...machine.status, id: machine.status.instanceId, machineUid: machine.metadata.uid });
}

function checkInstanceInfo({ spec }: Whole<Machine>, info: InstanceInfo): void {
  const { instance, nonce, volumes, attached } = info;
  if (!instance?.id) throw invalidArgument("instance.id", "is required");
  if (nonce === "") throw invalidArgument("nonce", "is required");
  if (JSON.stringify(info).length > MAX_INFO_BYTES) throw invalidArgument("instance", "is limited to 128 KiB");
  const malformed = instance.addresses.find((address) => !isAddress(address));
  if (malformed !== undefined) throw invalidArgument("instance.addresses", `${quote(malformed)} is not an IP address`);
  if (!PROVIDER_ID.test(instance.providerId)) {
    throw invalidArgument("instance.provider_id", "is limited to 512 letters, digits and the signs _.:/@+=,%~-");
  }

  const undeclared = Object.keys(volumes).find((name) => !Object.hasOwn(spec.volumes, name));
  const unknown = undeclared ?? attached.find((name) => !Object.hasOwn(volumes, name));
  if (unknown !== undefined) throw invalidArgument("volumes", `${quote(unknown)} is not one of the machine's volumes`);
}

/** Returns the fields of a machine's status that describe its instance. What is not reported keeps its old value. */
function instanceFields(before: MachineStatus, info: InstanceInfo): Partial<MachineStatus> {
  const { id, zone, addresses, displayName, hardware, providerId } = info.instance ?? Instance.create();
  const volumes = Object.entries(info.volumes).map(([name, volumeId]) => {
    const state = info.attached.includes(name) ? "attached" : "attaching";
    return [name, { id: volumeId, state }];
  });
  return {
    instanceId: id,
    displayName,
    hardware,
    providerId,
    nonce: info.nonce,
    zone: zone || before.zone,
    instanceProfiles: info.profiles,
    addresses: addresses.length > 0 ? addresses : before.addresses,
    interfaces: info.interfaces.length > 0 ? checkedInterfaces(info.interfaces) : before.interfaces,
    volumes: Object.fromEntries(volumes),
  };
}

function claimInstance(machine: Whole<Machine>, instanceId: string): Write[] {
  const { project, name, deletingSince } = machine.metadata;
  // The store lets nothing new belong to a resource that is being deleted.
  if (deletingSince) return [];
  const metadata = { name: claimNameOf(machine, instanceId), project, owner: referenceTo(kinds.machine, machine) };
  return [create(instanceClaimKind, { metadata, spec: { machine: name } })];
}

/**
 * Records a machine's instance. This is done once, and can be repeated only with the same values. A dying machine takes
 * its instance too, so that the instance is destroyed like any other. `claim` is the stored claim on the id, if any.
 */
export function recordInstance(
  machine: Whole<Machine>,
  info: InstanceInfo,
  claim: Whole<InstanceClaim> | undefined,
): MachineEdit {
  checkInstanceInfo(machine, info);
  const { name } = machine.metadata;
  const before = machine.status;
  const fields = instanceFields(before, info);
  const { id, addresses } = info.instance ?? Instance.create();

  if (before.instanceId !== "") {
    if (deepEqual({ ...before, ...fields }, before)) return noChange(machine);
    const message = `the machine ${name} has the instance ${before.instanceId} already`;
    throw new ApiError(status.ALREADY_EXISTS, "INSTANCE_SET", message);
  }
  if (before.life === Life.DEAD || before.releasing) {
    throw failedPrecondition("NOT_ALIVE", `the machine ${name} takes no instance any more`);
  }
  if (claim) {
    const message = `the instance ${quote(id)} is that of the machine ${claim.spec.machine}`;
    throw new ApiError(status.ALREADY_EXISTS, "INSTANCE_TAKEN", message);
  }

  const change = {
    ...fields,
    agent: before.agent?.value === "error" ? statusReport("pending") : before.agent,
    instance: statusReport(INSTANCE.running),
    failure: undefined,
    attempts: undefined,
  };
  const where = addresses.length > 0 ? ` at ${addresses.join(", ")}` : "";
  const event = { reason: "InstanceStarted", message: `instance ${id}${where}` };
  return editStatus(machine, change, event, claimInstance(machine, id));
}

export function recordProfiles(machine: Whole<Machine>, names: readonly string[]): MachineEdit {
  requireInstance(machine);
  if (names.length > MAX_PROFILES || names.some((name) => name.length > MAX_PROFILE_NAME_LENGTH)) {
    throw invalidArgument("names", `is limited to ${MAX_PROFILES} of ${MAX_PROFILE_NAME_LENGTH} characters`);
  }
  return editStatus(machine, { instanceProfiles: [...names] });
}
