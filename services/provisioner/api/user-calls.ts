// The calls that the command line makes.
import type {
  Host,
  ListPoolsRequest,
  ListPoolsResponse,
  Machine,
  Pool,
  RequestRemovalRequest,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import { kinds } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, groupOf } from "../../../libs/api/labels.js";
import { durationMs } from "../../../libs/api/units.js";
import { compareText } from "../../../libs/base/order.js";
import { machineUidOf } from "../../../libs/model/machine/records.js";
import { isConnected, isSpare, isUnused } from "../../../libs/model/machine/spare-hosts.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import { invalidArgument } from "../../../libs/rpc/errors.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import type { Store } from "../../../libs/store/store.js";
import type { MachineEdit } from "../edits/edit.js";
import { requestRetry } from "../edits/statuses.js";
import { requestRemoval } from "../machines/life.js";
import { discardVolumes, withVolumeChanges } from "../volumes/plan-volumes.js";
import { editEachMachine } from "./batches.js";
import type { MachineAccess } from "./machine-access.js";
import type { Methods } from "./methods.js";

const DEFAULT_FORCE_AFTER_MS = 60_000;

function checkRemovalRequest({ force, forceAfter, keepInstances, deleteVolumes }: RequestRemovalRequest): void {
  if (keepInstances && deleteVolumes) {
    throw invalidArgument("delete_volumes", "an instance that is kept needs its volumes; choose one of the two");
  }
  if (forceAfter && (!force || durationMs(forceAfter) < 0)) {
    throw invalidArgument("force_after", "needs force, and cannot be negative");
  }
}

async function planRemoval(
  machine: Whole<Machine>,
  access: MachineAccess,
  request: RequestRemovalRequest,
): Promise<MachineEdit> {
  checkRemovalRequest(request);
  const forceAfterMs = request.forceAfter ? durationMs(request.forceAfter) : DEFAULT_FORCE_AFTER_MS;
  const forceAt = request.force ? new Date(Date.now() + forceAfterMs) : undefined;
  const containers = await access.containersOn(machine);
  const removal = requestRemoval(machine, containers, { forceAt, keepInstance: request.keepInstances });
  if (!request.deleteVolumes) return removal;
  return withVolumeChanges(removal, discardVolumes(await access.volumesOf(machine)));
}

type PoolState = "active" | "inactive" | "unreachable";

function poolStateOf(machine: Whole<Machine>, host: Whole<Host> | undefined): PoolState {
  const isUnreachable = host ? !isConnected(host) : machine.status.failure?.reason === "Unreachable";
  if (isUnreachable) return "unreachable";
  return machine.status.firstReadyAt && !machine.metadata.deletingSince ? "active" : "inactive";
}

/** Groups machines by their cluster and group, and each group by state. */
function poolsOf(machines: readonly Whole<Machine>[], hosts: readonly Whole<Host>[]): Pool[] {
  const hostsByMachineUid = new Map(hosts.map((host) => [machineUidOf(host), host]));
  const pools = new Map<string, Pool>();
  for (const machine of machines) {
    const cluster = machine.metadata.labels[CLUSTER_LABEL] ?? "";
    const group = groupOf(machine);
    const key = `${cluster} ${group}`;
    const pool: Pool = pools.get(key) ?? { cluster, group, active: [], inactive: [], unreachable: [] };
    pools.set(key, pool);
    pool[poolStateOf(machine, hostsByMachineUid.get(machine.metadata.uid))].push(machine.metadata.name);
  }
  return [...pools].sort(([a], [b]) => compareText(a, b)).map(([, pool]) => pool);
}

async function listPools(store: Store, { project, provider: name }: ListPoolsRequest): Promise<ListPoolsResponse> {
  const provider = await getResource(store, kinds.provider, { project, name });
  const allMachines = await store.all(kinds.machine, provider.metadata.project);
  const hosts = await store.all(kinds.host, provider.metadata.project);

  const machines = allMachines.filter((machine) => machine.spec.provider === name);
  const unusedHosts = capabilitiesOf(provider.spec).usesExistingHosts ? hosts.filter(isUnused) : [];
  return {
    pools: poolsOf(machines, hosts),
    spareHosts: unusedHosts.filter(isSpare).map(({ metadata }) => metadata.name),
    unreachableHosts: unusedHosts.filter((host) => !isConnected(host)).map(({ metadata }) => metadata.name),
  };
}

export function userCalls({ store }: ServiceContext): Methods<"requestRemoval" | "retryMachines" | "listPools"> {
  return {
    requestRemoval: editEachMachine(store, "write", planRemoval),
    retryMachines: editEachMachine(store, "write", requestRetry),
    listPools: { access: "read", handle: (request) => listPools(store, request) },
  };
}
