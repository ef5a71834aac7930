import { HEALTHS, healthOf } from "../../libs/api/conditions.js";
import { ProvisionerServiceService } from "../../libs/api/index.js";
import { instanceClaimKind, joinTokenKind, kinds } from "../../libs/api/kinds.js";
import { implement } from "../../libs/rpc/handlers.js";
import type { Service, ServiceContext } from "../../libs/server/process/service.js";
import { typedReads } from "../../libs/server/resources/typed-reads.js";
import { observe, tally } from "../../libs/telemetry/metrics.js";
import { containerCalls } from "./api/container-calls.js";
import { instanceCalls, lifeCalls, statusCalls } from "./api/machine-calls.js";
import { projectCalls } from "./api/project-calls.js";
import { topologyCalls } from "./api/topology-calls.js";
import { watchCalls } from "./api/watch-calls.js";
import { infrastructureController } from "./infrastructure/infrastructure.js";
import { machineController } from "./machines/machine-controller.js";
import { placementController } from "./placement/placement-controller.js";
import type { RunSimulatedAgent } from "./providers/driver.js";
import { providerController } from "./providers/provider-controller.js";
import { Providers } from "./providers/providers.js";
import { enrolmentController } from "./providers/static/enrolment-controller.js";
import { sweepController } from "./sweep/sweep-controller.js";

/** The agent belongs to another service, so whoever composes the two hands it in for simulated instances. */
export function provisionerService(context: ServiceContext, runAgent: RunSimulatedAgent): Service {
  const providers = new Providers(context, runAgent);
  const api = implement(ProvisionerServiceService, {
    ...topologyCalls(context),
    ...lifeCalls(context),
    ...statusCalls(context),
    ...instanceCalls(context),
    ...containerCalls(context),
    ...watchCalls(context),
    ...projectCalls(context),
    ...typedReads(context.store),
  });

  return {
    implementations: [api],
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
      prepare(term) {
        observe("machines", term.signal, () => tally(term.cache.all(kinds.machine), HEALTHS, healthOf));
        const offers = providerController(term, providers);
        const controllers = [placementController(term, offers), infrastructureController(term, providers)];
        const observing = [
          ...providers.allDrivers().map((driver) => async () => driver.run?.(term.signal)),
          offers.run,
          sweepController(term, providers, context.installation),
        ];
        const acting = [
          machineController(term, context, providers),
          enrolmentController(term, context),
          ...controllers.map((controller) => () => controller.run(term.signal)),
        ];
        return () =>
          Promise.all([
            ...observing.map((run) => run()),
            ...acting.map((run) => context.installation.whenResumed(term.signal, run)),
          ]);
      },
    },
  };
}
