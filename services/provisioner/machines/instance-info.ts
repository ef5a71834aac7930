import { status } from "@grpc/grpc-js";
import { deepEqual } from "fast-equals";
import { Instance, type InstanceClaim, type InstanceInfo, Life, type Machine } from "../../../libs/api/index.js";
import { instanceClaimKind, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { sha256 } from "../../../libs/base/digest.js";
import { isAddress } from "../../../libs/base/networks.js";
import { quote } from "../../../libs/base/text.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { statusReport } from "../../../libs/model/machine/records.js";
import { ApiError, failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import { create } from "../../../libs/store/writes.js";
import { checkedInterfaces } from "../containers/host-network.js";
import { type Edit, editStatus, requireInstance } from "../edits/edit.js";

const MAX_INFO_BYTES = 128 * 1024;

/** Two machines with one id would destroy each other's instance, so the id is claimed under this name. */
export function claimNameOf({ spec }: Whole<Machine>, instanceId: string): string {
  return sha256(JSON.stringify([spec.provider, spec.container?.host, instanceId])).slice(0, 40);
}

export function instanceOf(machine: Whole<Machine>): Instance {
  requireInstance(machine);
  return Instance.fromPartial({ ...machine.status, id: machine.status.instanceId, machineUid: machine.metadata.uid });
}

function check({ spec }: Whole<Machine>, info: InstanceInfo): void {
  const { instance, nonce, volumes, attached } = info;
  if (!instance?.id) throw invalidArgument("instance.id", "is required");
  if (nonce === "") throw invalidArgument("nonce", "is required");
  if (JSON.stringify(info).length > MAX_INFO_BYTES) throw invalidArgument("instance", "is limited to 128 KiB");
  const stray = instance.addresses.find((address) => !isAddress(address));
  if (stray !== undefined) throw invalidArgument("instance.addresses", `${quote(stray)} is not an IP address`);
  const unknown =
    Object.keys(volumes).find((name) => !Object.hasOwn(spec.volumes, name)) ??
    attached.find((name) => !Object.hasOwn(volumes, name));
  if (unknown !== undefined) throw invalidArgument("volumes", `${quote(unknown)} is not one of the machine's volumes`);
}

/** `claim` is the stored one for the new id. A dying machine takes its instance too, so that it is destroyed as any other. */
export function recordInstance(
  machine: Whole<Machine>,
  info: InstanceInfo,
  claim: Whole<InstanceClaim> | undefined,
): Edit {
  check(machine, info);
  const { metadata, status: had } = machine;
  const { id: instanceId, zone, addresses, displayName, hardware } = info.instance ?? Instance.create();
  const volumes = Object.entries(info.volumes).map(([name, id]) => [
    name,
    { id, state: info.attached.includes(name) ? "attached" : "attaching" },
  ]);
  const told = {
    instanceId,
    displayName,
    hardware,
    nonce: info.nonce,
    zone: zone || had.zone,
    instanceProfiles: info.profiles,
    addresses: addresses.length > 0 ? addresses : had.addresses,
    interfaces: info.interfaces.length > 0 ? checkedInterfaces(info.interfaces) : had.interfaces,
    volumes: Object.fromEntries(volumes),
  };
  if (had.instanceId !== "") {
    if (deepEqual({ ...had, ...told }, had)) return editStatus(machine, {});
    throw new ApiError(
      status.ALREADY_EXISTS,
      "INSTANCE_SET",
      `the machine ${metadata.name} has the instance ${had.instanceId} already`,
    );
  }
  if (had.life === Life.DEAD || had.releasing)
    throw failedPrecondition("NOT_ALIVE", `the machine ${metadata.name} takes no instance any more`);
  if (claim)
    throw new ApiError(
      status.ALREADY_EXISTS,
      "INSTANCE_TAKEN",
      `the instance ${quote(instanceId)} is that of the machine ${claim.spec.machine}`,
    );

  const owner = referenceTo(kinds.machine, machine);
  const claimed = {
    metadata: { name: claimNameOf(machine, instanceId), project: metadata.project, owner },
    spec: { machine: metadata.name },
  };
  const agent = had.agent?.value === "error" ? statusReport("pending") : had.agent;
  return editStatus(
    machine,
    { ...told, agent, instance: statusReport(INSTANCE.running), failure: undefined, attempts: undefined },
    {
      reason: "InstanceStarted",
      message: `instance ${instanceId}${addresses.length > 0 ? ` at ${addresses.join(", ")}` : ""}`,
    },
    // The store lets nothing new belong to what is being deleted.
    metadata.deletingSince ? [] : [create(instanceClaimKind, claimed)],
  );
}

export function recordProfiles(machine: Whole<Machine>, names: readonly string[]): Edit {
  requireInstance(machine);
  if (names.length > 100 || names.some((name) => name.length > 255))
    throw invalidArgument("names", "is limited to 100 of 255 characters");
  return editStatus(machine, { instanceProfiles: [...names] });
}
