import { join } from "node:path";
import { status } from "@grpc/grpc-js";
import { EnrolmentServiceService, HubServiceService, NodeAgentServiceService } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { cacheDir } from "../../libs/base/folders.js";
import { debianSources } from "../../libs/debian/sources.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { implement } from "../../libs/rpc/handlers.js";
import { readsOf } from "../../libs/system/reads.js";
import type { Service, ServiceContext } from "../../libs/system/service.js";
import { enrolHost } from "./hub/enrolment.js";
import { hostController } from "./hub/host-controller.js";
import { membershipController } from "./hub/membership-controller.js";
import { Mirror } from "./hub/mirror.js";
import { planHosts } from "./hub/plan-hosts.js";
import { profileController } from "./hub/profile-controller.js";
import { Sessions } from "./hub/sessions.js";

/** The hub: the half of the node-agent service that shares the store and holds the agents' streams. */
export function nodeAgentService({ store, installation, log }: ServiceContext): Service {
  const { authority, masterKey } = installation;
  const mirror = new Mirror(join(cacheDir(), "mirror"), debianSources, log);
  // Only the hub that holds the lease can record what agents report, so only it takes their streams.
  let sessions: Sessions | undefined;

  const reads = readsOf(store);
  const api = implement(NodeAgentServiceService, {
    planHosts: {
      access: "service",
      handle: (request, { signal }) => planHosts(request, { store, masterKey, sessions }, signal),
    },
    getHostProfile: reads.get(kinds.hostProfile),
    listHostProfiles: reads.list(kinds.hostProfile),
    watchHostProfiles: reads.watch(kinds.hostProfile),
    getHost: reads.get(kinds.host),
    listHosts: reads.list(kinds.host),
    watchHosts: reads.watch(kinds.host),
    getClusterMembership: reads.get(kinds.clusterMembership),
    listClusterMemberships: reads.list(kinds.clusterMembership),
    watchClusterMemberships: reads.watch(kinds.clusterMembership),
  });
  const hub = implement(HubServiceService, {
    attach: {
      access: "agent",
      async handle(requests, call, send) {
        if (sessions === undefined)
          throw new ApiError(status.UNAVAILABLE, "NOT_LEADING", "this hub is not taking agents yet");
        await sessions.attach(store, requests, call, send);
      },
    },
  });
  const enrolment = implement(EnrolmentServiceService, {
    enrol: { access: "anyone", handle: (request) => enrolHost(store, authority, request) },
  });

  return {
    implementations: [api, hub],
    public: { implementations: [enrolment], onRequest: (request, response) => void mirror.serve(request, response) },
    controllers: {
      kinds: [kinds.host, kinds.hostProfile, kinds.secret, kinds.cluster, kinds.machine, kinds.clusterMembership],
      prepare(term) {
        const own = new Sessions();
        const controllers = [
          hostController(term, own, masterKey),
          profileController(term),
          membershipController(term, own),
        ];
        return async () => {
          sessions = own;
          await Promise.all(controllers.map((controller) => controller.run(term.signal)));
          sessions = undefined;
          own.closeAll();
        };
      },
    },
  };
}
