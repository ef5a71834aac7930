import { join } from "node:path";
import { status } from "@grpc/grpc-js";
import { EnrolmentServiceService, HubServiceService, NodeAgentServiceService } from "../../libs/api/index.js";
import { hostLoanKind, joinTokenKind, kinds } from "../../libs/api/kinds.js";
import { messageOf } from "../../libs/base/errors.js";
import { pollUntil, sleep } from "../../libs/base/waiting.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { implement } from "../../libs/rpc/handlers.js";
import { serveWebhook, WEBHOOK_PATH } from "../../libs/server/git-requests.js";
import { announceAgentBuilds } from "../../libs/server/peers.js";
import type { Service, ServiceContext } from "../../libs/server/process/service.js";
import { typedReads } from "../../libs/server/resources/typed-reads.js";
import { agentUpgradeController } from "./hub/agent-upgrades.js";
import { backupSweeper } from "./hub/backup-sweeper.js";
import { standaloneBudgetController } from "./hub/budget-controller.js";
import { effectiveProfile } from "./hub/hosts/effective-profile.js";
import { hostController } from "./hub/hosts/host-controller.js";
import { hostIndexes } from "./hub/hosts/host-indexes.js";
import { peerController } from "./hub/hosts/peer-controller.js";
import { planHosts } from "./hub/hosts/plan-hosts.js";
import { membershipController } from "./hub/membership/membership-controller.js";
import { observeHosts } from "./hub/metrics.js";
import { hubMirrors } from "./hub/mirror/mirrors.js";
import { editOperations, operationController } from "./hub/operation-controller.js";
import { profileController } from "./hub/profile-controller.js";
import { AgentBuilds } from "./hub/public/agent-builds.js";
import { AgentDownloads } from "./hub/public/agent-downloads.js";
import { Attempts } from "./hub/public/attempts.js";
import { hostOfAgent, Registrar } from "./hub/public/enrolment.js";
import { snapshotCalls } from "./hub/snapshots.js";
import { Sessions } from "./hub/streams/sessions.js";
import { surveyAgents } from "./hub/streams/survey.js";
import { Welcomes } from "./hub/streams/welcomes.js";
import { Witnesses } from "./hub/streams/witnesses.js";
import { tokenController } from "./hub/token-controller.js";

const ANNOUNCE_BUILDS_EVERY_MS = 60_000;
const LEADS_WITHIN_MS = 20_000;

const notLeading = (): ApiError =>
  new ApiError(status.UNAVAILABLE, "NOT_LEADING", "this hub is not the one that takes agents");

/** The hub: the half of the node-agent service that shares the store and holds the agents' streams. */
export function nodeAgentService(context: ServiceContext): Service {
  const { store, installation, log, dataDir } = context;
  const { keyring } = installation;
  const mirrors = hubMirrors(context);
  const agentBuilds = new AgentBuilds(join(dataDir, "agent-builds"), log);
  const downloads = new AgentDownloads(agentBuilds, () => installation.authority.certificate);
  const welcomes = new Welcomes(store, installation);
  const attempts = new Attempts();
  const registrar = new Registrar(store, installation);
  // Only the hub that holds the lease can record what agents report, so only it takes their streams.
  let sessions: Sessions | undefined;

  /**
   * Records the agent's builds in the store, because the provisioner needs them and cannot see this process's folder.
   */
  async function announceBuilds(signal: AbortSignal): Promise<void> {
    let announced = "";
    while (!signal.aborted) {
      try {
        const offer = { builds: await agentBuilds.all(), packageProblem: await downloads.packageProblem() };
        if (JSON.stringify(offer) !== announced) await announceAgentBuilds(store, offer);
        announced = JSON.stringify(offer);
      } catch (error) {
        log.warn({ error: messageOf(error) }, "cannot announce the agent's builds");
      }
      await sleep(ANNOUNCE_BUILDS_EVERY_MS, signal);
    }
  }

  const api = implement(NodeAgentServiceService, {
    planHosts: {
      access: "service",
      handle: (request, { signal }) => planHosts(request, { store, keyring, sessions }, signal),
    },
    mergeProfiles: { access: "service", handle: (request) => effectiveProfile(request, store, keyring) },
    surveyAgents: {
      access: "service",
      async handle(_, { signal }) {
        // `oakum resume` may be run as soon as the server is ready, which is a moment before the hub leads.
        await pollUntil(async () => sessions !== undefined, LEADS_WITHIN_MS, signal);
        if (sessions === undefined) throw notLeading();
        return surveyAgents(store, sessions, installation.record.status.restore?.backupAt ?? new Date(), signal);
      },
    },
    editOperations: {
      access: "service",
      handle: async (request, { actor }) => ({ revision: await editOperations(store, request, actor) }),
    },
    ...typedReads(store),
  });
  const hub = implement(HubServiceService, {
    attach: {
      access: "agent",
      async handle(requests, call, send) {
        if (sessions) return sessions.attach(store, requests, call, send, () => welcomes.current(true));
        // A hub that does not lead still names the other hubs, for an agent that knows only this one.
        await hostOfAgent(store, call.caller);
        await send({ message: { $case: "welcome", value: welcomes.current(false) }, traceparent: "" });
        throw notLeading();
      },
    },
    ...snapshotCalls(context),
    confirm: { access: "agent", handle: async () => ({ now: new Date() }) },
    renewCertificate: {
      access: "agent",
      handle: async (request, { caller }) => ({ certificate: await registrar.renew(caller, request) }),
    },
  });
  const enrolment = implement(EnrolmentServiceService, {
    enrol: { access: "anyone", handle: (request, { from }) => attempts.limit(from, () => registrar.enrol(request)) },
  });

  return {
    implementations: [api, hub],
    async run(signal): Promise<void> {
      await Promise.all([
        welcomes.follow(signal, (welcome) => sessions?.welcomeAll(welcome)),
        mirrors.keepPruned(signal),
      ]);
    },
    public: {
      implementations: [enrolment],
      onRequest(request, response): void {
        const { url = "" } = request;
        if (url.startsWith(WEBHOOK_PATH)) void serveWebhook(context, request, response);
        else if (url.startsWith("/agent/")) void downloads.serve(request, response);
        else void mirrors.serve(request, response);
      },
    },
    controllers: {
      kinds: [
        kinds.host,
        kinds.hostProfile,
        kinds.secret,
        kinds.cluster,
        kinds.machine,
        kinds.clusterMembership,
        kinds.project,
        kinds.disruptionBudget,
        kinds.operation,
        kinds.clusterInfrastructure,
        kinds.controlPlane,
        joinTokenKind,
        hostLoanKind,
      ],
      prepare(term) {
        const own = new Sessions(new Witnesses(store.history, keyring));
        const indexes = hostIndexes(term.cache);
        const hosts = hostController(term, own, agentBuilds, installation, indexes);
        // While oakum is paused after a restore, the observing controllers run and the acting ones wait.
        const observing = [
          hosts,
          peerController(term, indexes, (key) => hosts.wake(key)),
          operationController(term, own, installation),
          profileController(term),
        ];
        const acting = [
          standaloneBudgetController(term),
          agentUpgradeController(term, own, agentBuilds),
          tokenController(term),
          membershipController(term, own),
          backupSweeper(term, context),
        ];
        observeHosts(term, own);
        return async () => {
          await agentBuilds
            .keepOwnBuild()
            .catch((error: unknown) => log.warn({ error: messageOf(error) }, "cannot keep the agent's build"));
          sessions = own;
          await Promise.all([
            announceBuilds(term.signal),
            ...observing.map((controller) => controller.run(term.signal)),
            ...acting.map((controller) => installation.whenResumed(term.signal, () => controller.run(term.signal))),
          ]);
          sessions = undefined;
          own.closeAll();
        };
      },
    },
  };
}
