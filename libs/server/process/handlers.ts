import {
  GetRequest,
  type GetResourceRequest,
  ListRequest,
  Reference,
  SystemServiceService,
  Wait,
  WatchRequest,
} from "../../api/index.js";
import { eventKinds, findKind, type Kind, publicKinds, referenceTo, toResource } from "../../api/kinds.js";
import { quote, suggest } from "../../base/text.js";
import { warningsOf } from "../../model/destruction/consent.js";
import { failedPrecondition, invalidArgument } from "../../rpc/errors.js";
import { type Implementation, implement } from "../../rpc/handlers.js";
import { listEvents } from "../../store/events.js";
import type { Store } from "../../store/store.js";
import { holdHost, labelHost, unholdHost } from "../hosts/host-edits.js";
import { readLogs } from "../hosts/host-logs.js";
import { createJoinToken, revokeJoinToken } from "../hosts/join-tokens.js";
import { adminCalls } from "../installation/admin-calls.js";
import type { StoreGatekeeper } from "../installation/gatekeeper.js";
import type { Installation } from "../installation/installation.js";
import { PAUSED_AFTER_RESTORE } from "../installation/restore.js";
import { findEndpoint } from "../peers.js";
import { apply, propose } from "../resources/apply.js";
import { deleteResource } from "../resources/delete.js";
import { proposeDeletions } from "../resources/plan-deletion.js";
import {
  checkedName,
  existingProject,
  getResource,
  listResources,
  pageSize,
  scopeOf,
  watchResources,
} from "../resources/reads.js";
import { typedReads } from "../resources/typed-reads.js";
import { why } from "../resources/why.js";
import { homeOf, requireMayChange } from "../resources/write-rights.js";
import type { Planner } from "./service.js";

function kindNamed(field: string, word: string, among = publicKinds): Kind {
  const kind = findKind(word, among);
  if (kind) return kind;
  const names = among.map(({ name }) => name);
  throw invalidArgument(field, `${quote(word)} is not a kind; ${suggest(word, names)}`);
}

/** Implements SystemService, which every process serves: the calls on any kind, on hosts and on the installation. */
export function systemService(
  store: Store,
  installation: Installation,
  gatekeeper: StoreGatekeeper,
  planner: Planner | undefined,
): Implementation {
  const keyring = installation.keyring;
  const homeOfNamed = ({ kind, get = GetRequest.create() }: GetResourceRequest): string =>
    homeOf(kindNamed("kind", kind), get);
  return implement(SystemServiceService, {
    ...adminCalls(store, installation, gatekeeper),
    // Apply, Plan and Delete check each resource's own project and kind.
    apply: {
      access: "user",
      async handle(request, call) {
        const response = await apply(store, keyring, request, call, planner?.forecastShrinking);
        if (installation.isPaused) response.warnings.push(PAUSED_AFTER_RESTORE);
        return response;
      },
    },
    why: {
      scope: homeOfNamed,
      access: "read",
      async handle(request) {
        const kind = kindNamed("kind", request.kind);
        const resource = await getResource(store, kind, request.get ?? GetRequest.create());
        const items = await why(store, { kind, resource });
        if (!installation.isPaused) return { items };
        const wait = Wait.fromPartial({
          subject: referenceTo(kind, resource),
          reason: "Restored",
          message: PAUSED_AFTER_RESTORE,
          since: installation.record.status.restore?.restoredAt,
          release: "oakum resume",
          resting: true,
        });
        return { items: [{ depth: 0, wait, console: "" }, ...items] };
      },
    },
    plan: {
      // A plan compares files on hosts with the caller's text, which is more than a viewer may learn.
      access: "user",
      async handle({ resources, deletions }, call) {
        if (planner === undefined) {
          const { address } = await findEndpoint(store, "topology");
          throw failedPrecondition("WRONG_SERVICE", `only the topology service plans; call ${address}`);
        }
        const proposal = await propose(store, keyring, resources, call);
        const removals = await proposeDeletions(store, deletions?.hostProfiles ?? [], call.rights);
        const response = await planner.preview(
          { ...proposal, implied: [...proposal.implied, ...removals] },
          call.signal,
        );
        response.warnings.push(...warningsOf(proposal.losses));
        return response;
      },
    },
    delete: {
      access: "user",
      async handle({ resource = Reference.create(), dryRun }, call) {
        const kind = kindNamed("resource.kind", resource.kind);
        requireMayChange(call.rights, kind, resource, "deleting");
        return deleteResource(store, kind, resource, dryRun, call);
      },
    },
    getResource: {
      scope: homeOfNamed,
      access: "read",
      async handle(request) {
        const kind = kindNamed("kind", request.kind);
        return toResource({ kind, resource: await getResource(store, kind, request.get ?? GetRequest.create()) });
      },
    },
    listResources: {
      access: "read",
      scope: ({ kind, list }) => scopeOf([kindNamed("kind", kind)], list?.project ?? ""),
      async handle(request, { rights }) {
        const kind = kindNamed("kind", request.kind);
        const page = await listResources(store, kind, request.list ?? ListRequest.create(), rights);
        return { ...page, items: page.items.map((resource) => toResource({ kind, resource })) };
      },
    },
    watchResources: {
      access: "read",
      scope: ({ kinds: words, watch }) =>
        scopeOf(
          words.map((word) => kindNamed("kinds", word)),
          watch?.project ?? "",
        ),
      async handle(request, call, send) {
        if (request.kinds.length === 0) throw invalidArgument("kinds", "needs at least one kind");
        const watched = request.kinds.map((word) => kindNamed("kinds", word));
        await watchResources(store, watched, request.watch ?? WatchRequest.create(), {
          wrap: toResource,
          send,
          call,
        });
      },
    },
    listEvents: {
      access: "read",
      async handle(request, { rights }) {
        if (!/^\d{0,15}$/.test(request.pageToken)) throw invalidArgument("page_token", "is not a token from oakum");
        const limit = pageSize(request.pageSize);
        const events = await listEvents(store.sql, {
          project: await existingProject(store, request.project),
          ofInstallation: rights.isInstallationAdmin,
          kind: request.kind && kindNamed("kind", request.kind, eventKinds).name,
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
      handle: (request, { actor }) => createJoinToken(store, installation.authority.certificate, request, actor),
    },
    revokeJoinToken: {
      access: "write",
      handle: (request, { actor }) => revokeJoinToken(store, request, actor).then(() => ({})),
    },
    labelHost: { access: "write", handle: (request, { actor }) => labelHost(store, request, actor) },
    holdHost: { access: "write", handle: (request, { actor }) => holdHost(store, request, actor) },
    unholdHost: { access: "write", handle: (request, { actor }) => unholdHost(store, request, actor) },
    // A journal can hold anything, so reading one needs more rights than reading resources.
    readLogs: { access: "write", handle: (request, call) => readLogs(store, keyring, request, call) },
    ...typedReads(store),
  });
}
