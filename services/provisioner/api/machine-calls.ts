import {
  type Instance,
  type InstanceSpec,
  type Machine,
  type MachinesRequest,
  type MachinesResponse,
  type SetStatusesRequest,
  StatusReport,
} from "../../../libs/api/index.js";
import { instanceClaimKind, joinTokenKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { tokenIdOf } from "../../../libs/model/machine/records.js";
import type { VolumeRecord } from "../../../libs/model/machine/volume-records.js";
import type { Access } from "../../../libs/rpc/access.js";
import { invalidArgument } from "../../../libs/rpc/errors.js";
import type { Call, Unary } from "../../../libs/rpc/handlers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import { type Edit, editStatus } from "../edits/edit.js";
import {
  requestRetry,
  setAgentStatus,
  setInstanceStatus,
  setModificationStatus,
  type Told,
  wantsRetry,
} from "../edits/statuses.js";
import { bootOf, firstBootConfigOf, publicBootConfigOf } from "../machines/boot.js";
import { claimNameOf, instanceOf, recordInstance, recordProfiles } from "../machines/instance-info.js";
import { planInstance } from "../machines/instance-spec.js";
import { joinTokenFor, setJoinSecret } from "../machines/join-tokens.js";
import { ensureDead, markForRemoval, removeRecord, requestRemoval } from "../machines/life.js";
import { keepsInstance } from "../machines/releaser.js";
import { ownerOf } from "../providers/driver.js";
import { discardVolumes, releaseVolumes, withVolumeChanges } from "../volumes/plan-volumes.js";
import type { Methods } from "./handlers.js";
import { denied, itemByItem, machineByMachine, Reach } from "./reach.js";

const DEFAULT_FORCE_AFTER_MS = 60_000;

type LifeCalls = Methods<
  "getMachines" | "requestRemoval" | "retryMachines" | "ensureDead" | "markForRemoval" | "removeMachines"
>;
type StatusCalls = Methods<
  "setAgentStatuses" | "setInstanceStatuses" | "setModificationStatuses" | "listTransientErrors"
>;
type InstanceCalls = Methods<
  | "setInstanceInfo"
  | "getInstances"
  | "setJoinSecrets"
  | "getProvisioningInfo"
  | "getDistributionGroups"
  | "setInstanceProfiles"
>;

export function lifeCalls({ store }: ServiceContext): LifeCalls {
  function each<R extends MachinesRequest>(
    access: Access,
    step: (machine: Whole<Machine>, reach: Reach, request: R) => Edit | Promise<Edit>,
  ): Unary<R, MachinesResponse> {
    return {
      access,
      async handle(request, call) {
        const reach = await Reach.of(store, call, request.project);
        return machineByMachine(request.machines, async (name) =>
          reach.commit(await step(await reach.machine(name), reach, request)),
        );
      },
    };
  }
  async function volumesOf({ metadata }: Whole<Machine>): Promise<VolumeRecord[]> {
    return (await store.all(kinds.volume, metadata.project)).filter(({ status }) => status.machine === metadata.name);
  }
  return {
    getMachines: each("member-read", (machine) => editStatus(machine, {})),
    retryMachines: each("write", requestRetry),
    requestRemoval: each("write", async (machine, reach, { force, forceAfter, keepInstances, deleteVolumes }) => {
      if (keepInstances && deleteVolumes)
        throw invalidArgument("delete_volumes", "an instance that is kept needs its volumes; choose one of the two");
      if (forceAfter && (!force || durationMs(forceAfter) < 0))
        throw invalidArgument("force_after", "needs force, and cannot be negative");
      const forceAt = force
        ? new Date(Date.now() + (forceAfter ? durationMs(forceAfter) : DEFAULT_FORCE_AFTER_MS))
        : undefined;
      const removal = requestRemoval(machine, await reach.containersOn(machine), {
        forceAt,
        keepInstance: keepInstances,
      });
      return deleteVolumes ? withVolumeChanges(removal, discardVolumes(await volumesOf(machine))) : removal;
    }),
    ensureDead: each("member", async (machine, reach) => ensureDead(machine, await reach.containersOn(machine))),
    markForRemoval: each("member", markForRemoval),
    removeMachines: each("member", async (machine, { project }) => {
      const subnets = await store.all(kinds.subnet, project);
      const removal = removeRecord(machine, subnets, "its record is removed, and no provider was called");
      const keeps = keepsInstance(machine, await store.get(kinds.provider, project, machine.spec.provider));
      return withVolumeChanges(removal, releaseVolumes(machine, await volumesOf(machine), keeps, new Date()));
    }),
  };
}

export function statusCalls({ store }: ServiceContext): StatusCalls {
  const setter = (
    set: (machine: Whole<Machine>, told: Told, reach: Reach) => Edit,
  ): Unary<SetStatusesRequest, MachinesResponse> => ({
    access: "member",
    async handle({ project, items }, call) {
      const reach = await Reach.of(store, call, project);
      return machineByMachine(items, async ({ machine, status = StatusReport.create() }) =>
        reach.commit(set(await reach.machine(machine), status, reach)),
      );
    },
  });
  return {
    setAgentStatuses: setter(setAgentStatus),
    setModificationStatuses: setter(setModificationStatus),
    setInstanceStatuses: setter((machine, told, { own }) => {
      // It would have its record removed while it goes on running.
      if (told.value === INSTANCE.released && own?.metadata.uid === machine.metadata.uid)
        throw denied("an agent cannot say that its own instance is gone");
      return setInstanceStatus(machine, told);
    }),
    listTransientErrors: {
      access: "member-read",
      async handle({ project }, call) {
        const reach = await Reach.of(store, call, project);
        const machines = await store.all(kinds.machine, reach.project);
        const failed = machines.filter(
          (machine) => reach.covers(machine) && machine.status.instanceId === "" && wantsRetry(machine),
        );
        return { results: failed.map((machine) => ({ machine, error: undefined })) };
      },
    },
  };
}

export function instanceCalls(context: ServiceContext): InstanceCalls {
  const { store, installation } = context;

  async function provisioningInfoOf(machine: Whole<Machine>, { caller }: Call): Promise<InstanceSpec> {
    const {
      metadata: { project: name },
      spec: { container, provider: providerName },
      status,
    } = machine;
    const project = await getResource(store, kinds.project, { project: "", name });
    const provider = container
      ? undefined
      : await getResource(store, kinds.provider, { project: name, name: providerName });
    const owner = ownerOf(installation.id, provider ?? project);
    const subnets = await store.all(kinds.subnet, name);
    const surroundings = { installation: installation.id, owner, project, provider, subnets };
    const { spec } = planInstance(machine, surroundings);
    // No user is given a Secret's value, and an agent asks for the cloud-config when it starts a container.
    const config = caller?.type === "agent" ? publicBootConfigOf(project) : firstBootConfigOf(project);
    return {
      ...spec,
      boot: status.instanceId === "" ? await bootOf(context, machine, surroundings, config) : undefined,
    };
  }

  return {
    setInstanceInfo: {
      access: "member",
      async handle({ project, items }, call) {
        const reach = await Reach.of(store, call, project);
        return machineByMachine(items, async (info) => {
          const machine = await reach.machine(info.machine);
          const claim = await store.get(
            instanceClaimKind,
            reach.project,
            claimNameOf(machine, info.instance?.id ?? ""),
          );
          return reach.commit(recordInstance(machine, info, claim));
        });
      },
    },
    setInstanceProfiles: {
      access: "member",
      async handle({ project, items }, call) {
        const reach = await Reach.of(store, call, project);
        return machineByMachine(items, async ({ machine, names }) =>
          reach.commit(recordProfiles(await reach.machine(machine), names)),
        );
      },
    },
    getInstances: {
      access: "member-read",
      async handle({ project, machines }, call) {
        const reach = await Reach.of(store, call, project);
        return itemByItem(machines, { instance: undefined as Instance | undefined }, async (name) => ({
          instance: instanceOf(await reach.machine(name)),
        }));
      },
    },
    setJoinSecrets: {
      access: "member",
      async handle({ project, items }, call) {
        const reach = await Reach.of(store, call, project);
        return itemByItem(items, { joinToken: "" }, async ({ machine: name, secret }) => {
          const machine = await reach.machine(name);
          const write = setJoinSecret(
            machine,
            await store.get(joinTokenKind, reach.project, tokenIdOf(machine)),
            secret,
          );
          await reach.commit(editStatus(machine, {}, undefined, [write]));
          return { joinToken: joinTokenFor(installation, machine, secret) };
        });
      },
    },
    getProvisioningInfo: {
      access: "member",
      async handle({ project, machines }, call) {
        const reach = await Reach.of(store, call, project);
        return itemByItem(machines, { spec: undefined as InstanceSpec | undefined }, async (name) => ({
          spec: await provisioningInfoOf(await reach.machine(name), call),
        }));
      },
    },
    getDistributionGroups: {
      access: "member-read",
      async handle({ project, machines }, call) {
        const reach = await Reach.of(store, call, project);
        const all = await store.all(kinds.machine, reach.project);
        return itemByItem(machines, { machines: [] as string[], instanceIds: [] as string[] }, async (name) => {
          const { distributionGroup } = (await reach.machine(name)).spec;
          const group = all.filter(
            ({ spec }) => distributionGroup !== "" && spec.distributionGroup === distributionGroup,
          );
          return {
            machines: group.flatMap(({ metadata }) => (metadata.name === name ? [] : metadata.name)),
            instanceIds: [...new Set(group.flatMap(({ status }) => status.instanceId || []))].sort(),
          };
        });
      },
    },
  };
}
