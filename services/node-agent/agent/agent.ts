import { deepEqual } from "fast-equals";
import { Assignment, ProfileMode } from "../../../libs/api/index.js";
import { isSameMachine } from "../shared/hardware.js";
import { trackBaseline } from "./baseline.js";
import { Gate } from "./gate.js";
import { HubLink, type LinkParts } from "./link/hub-link.js";
import { Reconciler, type ReconcilerParts } from "./reconciler.js";
import type { SelfUpgrade } from "./self-upgrade.js";
import type { AgentIdentity } from "./state-folder.js";
import { ApiAddressHolder } from "./workers/api-address.js";
import { ApiBalancer } from "./workers/api-balancer.js";
import { Balancer } from "./workers/balancer.js";
import { ContainerWorker } from "./workers/container-worker.js";

export type AgentOptions = LinkParts &
  Readonly<{
    upgrade?: SelfUpgrade;
    recheckMs?: ReconcilerParts["recheckMs"];
    /** Called once, with a function that has the whole host checked at once. */
    onStarted?: (checkNow: () => Promise<void>) => void;
  }>;

const EMPTY_ASSIGNMENT = Assignment.fromPartial({ stateId: "none", state: { mode: ProfileMode.OBSERVE } });

/** While a host's profiles conflict, the hub sends no state. The last one then stands, and holds still get through. */
function withLastState(sent: Assignment, last: Assignment = EMPTY_ASSIGNMENT): Assignment {
  const { hold, liftedHold, agentBuild, balancers, containers, nodeNetwork } = sent;
  return { ...last, hold, liftedHold, agentBuild, balancers, containers, nodeNetwork };
}

/** Lets the reconciler go on with the assignment on disk, so that a host repairs drift even if the hub is away. */
async function resumeStoredAssignment(
  { folder, system, log }: AgentOptions,
  identity: AgentIdentity | undefined,
  reconciler: Reconciler,
): Promise<void> {
  const stored = await folder.assignment();
  if (!isSameMachine(identity?.hardware, await system.facts())) {
    log.warn(
      {},
      "this agent's state was copied from another machine, so it is not applied; enrol again with --replace",
    );
  } else if (stored) {
    reconciler.assign(stored);
  }

  // With no assignment, an open trial belongs to the Host that the agent was before, or to `oakum host apply`.
  if (stored === undefined) await reconciler.trial.abandon();
}

/** Converges on the last assignment at once, and dials the hub for newer ones, until the signal aborts. */
export async function runAgent(options: AgentOptions, signal: AbortSignal): Promise<void> {
  const { folder, system, log, upgrade, recheckMs } = options;
  const identity = await folder.identity();
  const link = new HubLink(options, identity);
  const gate = new Gate(folder, system.notes, await folder.permitted());
  const reconciler = new Reconciler({ system, folder, gate, log, recheckMs, probeHub: link.probe(signal) });
  await resumeStoredAssignment(options, identity, reconciler);

  async function assign(sent: Assignment, traceparent: string): Promise<void> {
    const assignment = sent.state
      ? await trackBaseline(sent, system, folder.path)
      : withLastState(sent, reconciler.assignment);
    // Each new connection begins with the assignment, which is usually the one that is stored already.
    if (!deepEqual(assignment, reconciler.assignment)) await folder.keepAssignment(assignment);
    reconciler.assign(assignment, traceparent);
    await upgrade?.confirm();
  }

  async function findPublicHub(): Promise<string> {
    return (await link.endpoint()).publicAddress ?? "";
  }

  const balancer = new Balancer(system.balancer, reconciler, gate);
  const apiAddress = new ApiAddressHolder(system, reconciler, gate);
  const apiBalancer = new ApiBalancer(system, reconciler, gate);
  const containers = new ContainerWorker({
    machine: system.containers,
    reconciler,
    gate,
    log,
    withHub: (work) => link.withProvisioner(work, signal),
  });

  options.onStarted?.(() => reconciler.checkNow(signal));
  await Promise.all([
    reconciler.run(signal),
    balancer.run(signal),
    apiAddress.run(signal),
    apiBalancer.run(signal),
    containers.run(signal),
    link.stayAttached(
      { reconciler, balancer, apiAddress, apiBalancer, assign, warnings: () => upgrade?.warnings ?? [] },
      signal,
    ),
    upgrade?.follow(reconciler, gate, findPublicHub, signal),
  ]);
}
