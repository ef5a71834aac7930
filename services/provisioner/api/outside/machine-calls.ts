import type { Instance, Machine } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kind.js";
import { joinTokenKind, kinds } from "../../../../libs/api/kinds.js";
import { tokenIdOf } from "../../../../libs/model/machine/records.js";
import type { ServiceContext } from "../../../../libs/server/process/service.js";
import { releaseAddresses } from "../../containers/addresses.js";
import type { MachineEdit } from "../../edits/edit.js";
import { alongside } from "../../edits/edit.js";
import { isRetryRequested, setAgentStatus, setModificationStatus } from "../../edits/statuses.js";
import { instanceOf, recordProfiles } from "../../machines/instance-info.js";
import { joinTokenFor, setJoinSecret } from "../../machines/join-tokens.js";
import { ensureDead, markForRemoval, removeRecord } from "../../machines/life.js";
import { keepsInstance } from "../../machines/releaser.js";
import { releaseVolumes, withVolumeChanges } from "../../volumes/plan-volumes.js";
import { editEachMachine, itemByItem, machineByMachine, setEachStatus } from "../batches.js";
import { MachineAccess } from "../machine-access.js";
import type { Methods } from "../methods.js";

export type OutsideMachineCalls = Methods<
  | "ensureDead"
  | "markForRemoval"
  | "removeMachines"
  | "setAgentStatuses"
  | "setModificationStatuses"
  | "listTransientErrors"
  | "getInstances"
  | "setInstanceProfiles"
  | "setJoinSecrets"
  | "getDistributionGroups"
  | "releaseContainerAddresses"
>;

type DistributionGroupMembers = { machines: string[]; instanceIds: string[] };

/** Returns the other machines of a machine's distribution group, and the instances of the whole group. */
function distributionGroupOf(
  machine: Whole<Machine>,
  allMachines: readonly Whole<Machine>[],
): DistributionGroupMembers {
  const { distributionGroup } = machine.spec;
  if (distributionGroup === "") return { machines: [], instanceIds: [] };
  const members = allMachines.filter(({ spec }) => spec.distributionGroup === distributionGroup);
  const instanceIds = members.map(({ status }) => status.instanceId).filter((id) => id !== "");
  return {
    machines: members.map(({ metadata }) => metadata.name).filter((name) => name !== machine.metadata.name),
    instanceIds: [...new Set(instanceIds)].sort(),
  };
}

export function outsideMachineCalls({ store, installation }: ServiceContext): OutsideMachineCalls {
  async function removeMachine(machine: Whole<Machine>, access: MachineAccess): Promise<MachineEdit> {
    const subnets = await store.all(kinds.subnet, access.project);
    const removal = removeRecord(machine, subnets, "its record is removed, and no provider was called");
    const provider = await store.get(kinds.provider, access.project, machine.spec.provider);
    const volumes = await access.volumesOf(machine);
    return withVolumeChanges(removal, releaseVolumes(machine, volumes, keepsInstance(machine, provider), new Date()));
  }

  return {
    ensureDead: editEachMachine(store, "member", async (machine, access) =>
      ensureDead(machine, await access.containersOn(machine)),
    ),
    markForRemoval: editEachMachine(store, "member", markForRemoval),
    removeMachines: editEachMachine(store, "member", removeMachine),
    setAgentStatuses: setEachStatus(store, setAgentStatus),
    setModificationStatuses: setEachStatus(store, setModificationStatus),
    listTransientErrors: {
      access: "member-read",
      async handle({ project }, call) {
        const access = await MachineAccess.of(store, call, project);
        const machines = await store.all(kinds.machine, access.project);
        const failed = machines.filter(
          (machine) => access.covers(machine) && machine.status.instanceId === "" && isRetryRequested(machine),
        );
        return { results: failed.map((machine) => ({ machine, error: undefined })) };
      },
    },
    getInstances: {
      access: "member-read",
      async handle({ project, machines }, call) {
        const access = await MachineAccess.of(store, call, project);
        return itemByItem(machines, { instance: undefined as Instance | undefined }, async (name) => ({
          instance: instanceOf(await access.machine(name)),
        }));
      },
    },
    setInstanceProfiles: {
      access: "member",
      async handle({ project, items }, call) {
        const access = await MachineAccess.of(store, call, project);
        return machineByMachine(items, async ({ machine: name, names }) => {
          const machine = await access.machine(name);
          return access.commit(recordProfiles(machine, names));
        });
      },
    },
    setJoinSecrets: {
      access: "member",
      async handle({ project, items }, call) {
        const access = await MachineAccess.of(store, call, project);
        return itemByItem(items, { joinToken: "" }, async ({ machine: name, secret }) => {
          const machine = await access.machine(name);
          const storedToken = await store.get(joinTokenKind, access.project, tokenIdOf(machine));
          await access.commit(alongside(machine, [setJoinSecret(machine, storedToken, secret)]));
          return { joinToken: joinTokenFor(installation, machine, secret) };
        });
      },
    },
    getDistributionGroups: {
      access: "member-read",
      async handle({ project, machines }, call) {
        const access = await MachineAccess.of(store, call, project);
        const allMachines = await store.all(kinds.machine, access.project);
        const blank: DistributionGroupMembers = { machines: [], instanceIds: [] };
        return itemByItem(machines, blank, async (name) =>
          distributionGroupOf(await access.machine(name), allMachines),
        );
      },
    },
    releaseContainerAddresses: {
      access: "member",
      async handle({ project, machines }, call) {
        const access = await MachineAccess.of(store, call, project);
        return machineByMachine(machines, async (name) => {
          const container = await access.container(name);
          const subnets = await store.all(kinds.subnet, access.project);
          return access.commit(releaseAddresses(container, subnets));
        });
      },
    },
  };
}
