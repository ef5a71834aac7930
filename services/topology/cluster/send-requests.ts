// Sends a plan's requests to the provisioner and the hub.
import {
  type MachineResult,
  NodeAgentServiceService,
  ProvisionerServiceService,
  type Reference,
} from "../../../libs/api/index.js";
import { kinds, referenceTo } from "../../../libs/api/kinds.js";
import type { Peers } from "../../../libs/server/peers.js";
import type { NewEvent } from "../../../libs/store/writes.js";
import type { Requests } from "./planner/plan-cluster.js";
import type { PlanStep } from "./planner/steps/decision.js";

/** Keeps one pass short, so that a large cluster takes turns with the others. The next plan asks for the rest again. */
const MACHINES_PER_PASS = 50;

/** The steps that are carried out by a request to the provisioner, and so may be put off. */
const PROVISIONER_STEPS = ["create", "restart", "delete"];

export type RequestOutcome = Readonly<{
  /** The store's revision after all that the others have done. */
  revision: number;
  /** Why the provisioner has refused a machine, if it has. */
  refusal: string | undefined;
}>;

async function askProvisioner(
  peers: Peers,
  requests: Requests,
  keepInstances: boolean,
  signal: AbortSignal,
): Promise<RequestOutcome> {
  const provisioner = (await peers.connect("provisioner")).stub(ProvisionerServiceService);
  const toCreate = requests.createMachines.slice(0, MACHINES_PER_PASS);
  const toUpdate = requests.updateMachines.slice(0, MACHINES_PER_PASS);
  const toDestroy = requests.destroyMachines.slice(0, MACHINES_PER_PASS);

  const infrastructure =
    requests.infrastructure && (await provisioner.ensureInfrastructure(requests.infrastructure, signal));
  const replies: Readonly<{ results: MachineResult[] }>[] = [];
  if (toCreate.length > 0) replies.push(await provisioner.createMachines({ machines: toCreate }, signal));
  if (toUpdate.length > 0) replies.push(await provisioner.updateMachines({ machines: toUpdate }, signal));
  if (toDestroy.length > 0) {
    const machines = toDestroy.map((machine) => referenceTo(kinds.machine, machine));
    replies.push(await provisioner.destroyMachines({ machines, keepInstances }, signal));
  }

  const results = replies.flatMap((reply) => reply.results);
  const changed = [infrastructure, ...results.map(({ machine }) => machine)];
  return {
    revision: Math.max(...changed.map((resource) => resource?.metadata?.revision ?? 0)),
    refusal: results.find(({ error }) => error)?.error?.message,
  };
}

/** Resolves to the store's revision afterwards. */
async function askHub(
  peers: Peers,
  { startOperations, removeOperations }: Requests,
  signal: AbortSignal,
): Promise<number> {
  if (startOperations.length === 0 && removeOperations.length === 0) return 0;
  const hub = (await peers.connect("node-agent")).stub(NodeAgentServiceService);
  const { revision } = await hub.editOperations({ start: [...startOperations], remove: [...removeOperations] }, signal);
  return revision;
}

/** With `keepInstances`, the machines that are destroyed leave their hosts running. */
export async function sendRequests(
  peers: Peers,
  requests: Requests,
  keepInstances: boolean,
  signal: AbortSignal,
): Promise<RequestOutcome> {
  const { revision, refusal } = await askProvisioner(peers, requests, keepInstances, signal);
  return { revision: Math.max(revision, await askHub(peers, requests, signal)), refusal };
}

function describeStep({ action, kind, name, detail }: PlanStep): string {
  const target = kind === "Machine" ? name : `${kind} ${name}`;
  return detail === "" ? `${action} ${target}` : `${action} ${target} (${detail})`;
}

/** An event for each step whose request has been sent. */
export function stepEvents(subject: Reference, requests: Requests, steps: readonly PlanStep[]): NewEvent[] {
  const { createMachines, updateMachines, destroyMachines } = requests;
  const unsent = [createMachines, updateMachines, destroyMachines].flatMap((list) => list.slice(MACHINES_PER_PASS));
  const unsentNames = new Set(unsent.map(({ metadata }) => metadata.name));
  return steps
    .filter(({ name, action }) => !(unsentNames.has(name) && PROVISIONER_STEPS.includes(action)))
    .map((step) => ({ subject, reason: "Step", message: describeStep(step) }));
}
