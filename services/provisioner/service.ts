import { HEALTHS, healthOf } from "../../libs/api/conditions.js";
import { ProvisionerServiceService } from "../../libs/api/index.js";
import { instanceClaimKind, joinTokenKind, kinds } from "../../libs/api/kinds.js";
import type { Term } from "../../libs/controller/leadership.js";
import type { Implementation } from "../../libs/rpc/handlers.js";
import { implement } from "../../libs/rpc/handlers.js";
import type { Service, ServiceContext } from "../../libs/server/process/service.js";
import { typedReads } from "../../libs/server/resources/typed-reads.js";
import { observe, tally } from "../../libs/telemetry/metrics.js";
import { containerCalls } from "./api/container-calls.js";
import { machineCalls } from "./api/machine-calls.js";
import { outsideCalls } from "./api/outside/index.js";
import { topologyCalls } from "./api/topology-calls.js";
import { userCalls } from "./api/user-calls.js";
import { infrastructureController } from "./infrastructure/infrastructure-controller.js";
import { machineController } from "./machines/machine-controller.js";
import { placementController } from "./placement/placement-controller.js";
import type { RunSimulatedAgent } from "./providers/driver.js";
import { collectAbandonedRuns } from "./providers/opentofu/runs.js";
import { providerController } from "./providers/provider-controller.js";
import { Providers } from "./providers/providers.js";
import { enrolmentController } from "./providers/static/enrolment-controller.js";
import { sweepController } from "./sweep/sweep-controller.js";

function implementApi(context: ServiceContext): Implementation {
  return implement(ProvisionerServiceService, {
    ...topologyCalls(context),
    ...userCalls(context),
    ...machineCalls(context),
    ...containerCalls(context),
    ...outsideCalls(context),
    ...typedReads(context.store),
  });
}

/** Sets the controllers up on the term's cache, and returns the work of running them. */
function prepareControllers(term: Term, context: ServiceContext, providers: Providers): () => Promise<unknown> {
  const { signal } = term;
  observe("machines", signal, () => tally(term.cache.all(kinds.machine), HEALTHS, healthOf));
  const offers = providerController(term, providers);
  const placement = placementController(term, offers);
  const infrastructure = infrastructureController(term, providers);

  // After a restore, oakum only observes until a user resumes it. These run meanwhile, and the others wait.
  const observing = [
    ...providers.allDrivers().map((driver) => async () => driver.run?.(signal)),
    offers.run,
    sweepController(term, providers, context.installation),
  ];
  const acting = [
    machineController(term, context, providers),
    enrolmentController(term, context),
    () => placement.run(signal),
    () => infrastructure.run(signal),
  ];
  return () =>
    Promise.all([
      ...observing.map((run) => run()),
      ...acting.map((run) => context.installation.whenResumed(signal, run)),
    ]);
}

/** The agent belongs to another service, so whoever composes the two passes it in for simulated instances. */
export function provisionerService(context: ServiceContext, runAgent: RunSimulatedAgent): Service {
  const providers = new Providers(context, runAgent);
  return {
    implementations: [implementApi(context)],
    run: (signal) => collectAbandonedRuns(context, signal),
    controllers: {
      kinds: [
        kinds.project,
        kinds.provider,
        kinds.subnet,
        kinds.machine,
        kinds.volume,
        kinds.host,
        kinds.clusterInfrastructure,
        joinTokenKind,
        instanceClaimKind,
      ],
      prepare: (term) => prepareControllers(term, context, providers),
    },
  };
}
