import { status } from "@grpc/grpc-js";
import {
  GetRequest,
  ListRequest,
  type PlanResponse,
  Reference,
  SystemServiceService,
  WatchRequest,
} from "../api/index.js";
import { findKind, type Kind, kinds, publicKinds, toResource } from "../api/kinds.js";
import { quote, suggest } from "../base/text.js";
import { ApiError, invalidArgument } from "../rpc/errors.js";
import { type Implementation, implement } from "../rpc/handlers.js";

import { listEvents } from "../store/events.js";
import type { Store } from "../store/store.js";
import { apply, type Proposal, propose } from "./apply.js";
import { deleteResource } from "./delete.js";
import { holdHost, labelHost, unholdHost } from "./host-edits.js";
import { readLogs } from "./host-logs.js";
import type { Installation } from "./installation.js";
import { createJoinToken, revokeJoinToken } from "./join-tokens.js";
import { findEndpoint } from "./peers.js";
import {
  checkedName,
  existingProject,
  getResource,
  listResources,
  pageSize,
  readsOf,
  watchResources,
} from "./reads.js";

import { why } from "./why.js";

export type Planner = (proposal: Proposal, signal: AbortSignal) => Promise<PlanResponse>;

function kindNamed(field: string, word: string): Kind {
  const kind = findKind(word);
  if (kind) return kind;
  const names = publicKinds.map(({ name }) => name);
  throw invalidArgument(field, `${quote(word)} is not a kind; ${suggest(word, names)}`);
}

export function systemService(
  store: Store,
  { masterKey: key, authority }: Installation,
  planner: Planner | undefined,
): Implementation {
  const reads = readsOf(store);
  return implement(SystemServiceService, {
    apply: { access: "write", handle: (request, { actor }) => apply(store, key, request, actor) },
    why: {
      access: "read",
      async handle(request) {
        const kind = kindNamed("kind", request.kind);
        return {
          items: await why(store, {
            kind,
            resource: await getResource(store, kind, request.get ?? GetRequest.create()),
          }),
        };
      },
    },
    plan: {
      // A plan compares files on hosts with the caller's text, which is more than a reader may learn.
      access: "write",
      async handle({ resources }, { signal }) {
        if (planner) return planner(await propose(store, key, resources), signal);
        const { address } = await findEndpoint(store, "topology");
        throw new ApiError(
          status.FAILED_PRECONDITION,
          "WRONG_SERVICE",
          `only the topology service plans; call ${address}`,
        );
      },
    },
    delete: {
      access: "write",
      handle: async ({ resource = Reference.create(), dryRun }, { actor }) =>
        deleteResource(store, kindNamed("resource.kind", resource.kind), resource, { dryRun, actor }),
    },
    getResource: {
      access: "read",
      async handle(request) {
        const kind = kindNamed("kind", request.kind);
        return toResource({ kind, resource: await getResource(store, kind, request.get ?? GetRequest.create()) });
      },
    },
    listResources: {
      access: "read",
      async handle(request) {
        const kind = kindNamed("kind", request.kind);
        const page = await listResources(store, kind, request.list ?? ListRequest.create());
        return { ...page, items: page.items.map((resource) => toResource({ kind, resource })) };
      },
    },
    watchResources: {
      access: "read",
      async handle(request, { signal }, send) {
        if (request.kinds.length === 0) throw invalidArgument("kinds", "needs at least one kind");
        const watched = request.kinds.map((word) => kindNamed("kinds", word));
        await watchResources(store, watched, request.watch ?? WatchRequest.create(), {
          wrap: toResource,
          send,
          signal,
        });
      },
    },
    listEvents: {
      access: "read",
      async handle(request) {
        if (!/^\d{0,15}$/.test(request.pageToken)) throw invalidArgument("page_token", "is not a token from oakum");
        const limit = pageSize(request.pageSize);
        const events = await listEvents(store.sql, {
          project: await existingProject(store, request.project),
          kind: request.kind && kindNamed("kind", request.kind).name,
          name: request.name && checkedName("name", request.name),
          afterId: Number(request.pageToken),
          limit: limit + 1,
        });
        const items = events.slice(0, limit);
        return { items, nextPageToken: events.length > limit ? String(items.at(-1)?.id) : "" };
      },
    },
    createJoinToken: {
      access: "write",
      handle: (request, { actor }) => createJoinToken(store, authority.certificate, request, actor),
    },
    revokeJoinToken: {
      access: "write",
      handle: (request, { actor }) => revokeJoinToken(store, request, actor).then(() => ({})),
    },
    labelHost: { access: "write", handle: (request, { actor }) => labelHost(store, request, actor) },
    holdHost: { access: "write", handle: (request, { actor }) => holdHost(store, request, actor) },
    unholdHost: { access: "write", handle: (request, { actor }) => unholdHost(store, request, actor) },
    // A journal can hold anything, so reading one takes more than reading resources does.
    readLogs: { access: "write", handle: (request, call) => readLogs(store, key, request, call) },
    getProject: reads.get(kinds.project),
    listProjects: reads.list(kinds.project),
    watchProjects: reads.watch(kinds.project),
    getSecret: reads.get(kinds.secret),
    listSecrets: reads.list(kinds.secret),
    watchSecrets: reads.watch(kinds.secret),
  });
}
