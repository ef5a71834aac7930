// The calls with which an agent follows the containers on its host, and reports on their instances.
import type { InstanceSpec, Machine } from "../../../libs/api/index.js";
import { instanceClaimKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import { type MachineEdit, noChange } from "../edits/edit.js";
import { type StatusUpdate, setInstanceStatus } from "../edits/statuses.js";
import { bootOf, firstBootConfigOf, publicBootConfigOf } from "../machines/boot.js";
import { claimNameOf, recordInstance } from "../machines/instance-info.js";
import { planInstance } from "../machines/instance-spec.js";
import { ownerOf } from "../providers/driver.js";
import { editEachMachine, itemByItem, machineByMachine, setEachStatus } from "./batches.js";
import { denied, MachineAccess } from "./machine-access.js";
import type { Methods } from "./methods.js";

type MachineCalls = Methods<"getMachines" | "getProvisioningInfo" | "setInstanceInfo" | "setInstanceStatuses">;

function setInstanceStatusAs(machine: Whole<Machine>, report: StatusUpdate, access: MachineAccess): MachineEdit {
  // The machine's record would be removed while its instance goes on running.
  if (report.value === INSTANCE.released && access.ownMachine?.metadata.uid === machine.metadata.uid) {
    throw denied("an agent cannot say that its own instance is gone");
  }
  return setInstanceStatus(machine, report);
}

async function provisioningInfoOf(context: ServiceContext, machine: Whole<Machine>, call: Call): Promise<InstanceSpec> {
  const { store, installation } = context;
  const projectName = machine.metadata.project;
  const project = await getResource(store, kinds.project, { project: "", name: projectName });
  const provider = machine.spec.container
    ? undefined
    : await getResource(store, kinds.provider, { project: projectName, name: machine.spec.provider });
  const subnets = await store.all(kinds.subnet, projectName);

  const owner = ownerOf(installation.id, provider ?? project);
  const instanceContext = { installation: installation.id, owner, project, provider, subnets };
  const { spec } = planInstance(machine, instanceContext);
  if (machine.status.instanceId !== "") return spec;

  // No user is given a Secret's value, and an agent asks for the cloud-config only when it starts a container.
  const config = call.caller?.type === "agent" ? publicBootConfigOf(project) : firstBootConfigOf(project);
  return { ...spec, boot: await bootOf(context, machine, instanceContext, config) };
}

export function machineCalls(context: ServiceContext): MachineCalls {
  const { store } = context;
  return {
    getMachines: editEachMachine(store, "member-read", noChange),
    setInstanceStatuses: setEachStatus(store, setInstanceStatusAs),
    getProvisioningInfo: {
      access: "member",
      async handle({ project, machines }, call) {
        const access = await MachineAccess.of(store, call, project);
        return itemByItem(machines, { spec: undefined as InstanceSpec | undefined }, async (name) => ({
          spec: await provisioningInfoOf(context, await access.machine(name), call),
        }));
      },
    },
    setInstanceInfo: {
      access: "member",
      async handle({ project, items }, call) {
        const access = await MachineAccess.of(store, call, project);
        return machineByMachine(items, async (info) => {
          const machine = await access.machine(info.machine);
          const claimName = claimNameOf(machine, info.instance?.id ?? "");
          const claim = await store.get(instanceClaimKind, access.project, claimName);
          return access.commit(recordInstance(machine, info, claim));
        });
      },
    },
  };
}
