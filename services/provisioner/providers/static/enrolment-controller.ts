import { deepEqual } from "fast-equals";
import { systemCheck } from "../../../../libs/agent-package/supported-systems.js";
import { CreateJoinTokenRequest, type Provider, type StaticHost } from "../../../../libs/api/index.js";
import { keyOf, kinds, specChanged, type Whole } from "../../../../libs/api/kinds.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { toDuration } from "../../../../libs/api/units.js";
import type { TaskProgress } from "../../../../libs/controller/background.js";
import { Background } from "../../../../libs/controller/background.js";
import { Controller, type Requeue } from "../../../../libs/controller/controller.js";
import type { Term } from "../../../../libs/controller/leadership.js";
import { createJoinToken, revokeJoinToken } from "../../../../libs/server/hosts/join-tokens.js";
import type { ServiceContext } from "../../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../../libs/server/secret-entries.js";
import { updateStatus } from "../../../../libs/store/writes.js";
import { runOverSsh } from "./ssh.js";

const ACTOR = "service:provisioner";
/** This is how long one enrolment may take, and so how long its join token lasts. */
const DEADLINE_MS = 600_000;
const MAX_PARALLEL = 16;
const REQUIRE_CURL = "command -v curl >/dev/null || { echo 'curl is not installed there' >&2; exit 1; }";

function describeProgress(progress: TaskProgress<void>): string {
  const lastError = progress.state === "done" ? undefined : progress.lastError;
  return lastError || "it is being enrolled over SSH";
}

/** Installs the agent on each host that a static provider lists, unless a Host of that name exists. */
export function enrolmentController(term: Term, context: ServiceContext): () => Promise<void> {
  const { store, installation } = context;
  const { cache, log, signal } = term;
  const providersListing = cache.index(kinds.provider, ({ metadata, spec }) =>
    Object.keys(spec.static?.hosts ?? {}).map((name) => keyOf({ ...metadata, name })),
  );
  const wakeProvidersListing = (hostKey: string): void => {
    for (const { metadata } of providersListing(hostKey)) controller.wake(keyOf(metadata));
  };
  const enrolments = new Background<void>({
    name: "enrol over ssh",
    width: MAX_PARALLEL,
    deadlineMs: DEADLINE_MS,
    signal,
    wake: wakeProvidersListing,
  });

  /** Throws if the user has taken the host off the list, or has corrected its entry or the login. */
  function requireStillListed({ metadata, spec }: Whole<Provider>, hostName: string): void {
    const current = cache.get(kinds.provider, keyOf(metadata))?.spec.static;
    const isSameEntry = deepEqual(entryOf(current?.hosts ?? {}, hostName), spec.static?.hosts[hostName]);
    const isSameLogin = deepEqual(current?.ssh, spec.static?.ssh);
    if (!isSameEntry || !isSameLogin) throw new Error("its entry has changed, so its enrolment starts again");
  }

  async function enrol(
    provider: Whole<Provider>,
    hostName: string,
    host: StaticHost,
    deadline: AbortSignal,
  ): Promise<void> {
    const { project } = provider.metadata;
    const { spec } = provider;
    const login = spec.static?.ssh;
    if (login?.key === undefined) return;

    // In a long list, a host may have waited for minutes for its turn.
    requireStillListed(provider, hostName);
    const key = await readSecretEntry(context, project, login.key);
    // No token is made for a host that cannot be reached, or that the agent does not run on.
    await runOverSsh(login, key, host, `${systemCheck()}\n${REQUIRE_CURL}`, deadline);
    // This is the last chance to stop, as an install that has begun is not cut short.
    requireStillListed(provider, hostName);

    const request = CreateJoinTokenRequest.fromPartial({
      project,
      hostName,
      labels: host.labels,
      lifetime: toDuration(DEADLINE_MS),
      hubAddress: spec.hub,
      publicHubAddress: spec.publicHub,
    });
    const { id: name, command } = await createJoinToken(store, installation.authority.certificate, request, ACTOR);
    await runOverSsh(login, key, host, command, deadline).catch(async (error: unknown) => {
      await revokeJoinToken(store, { project, name }, ACTOR);
      throw error;
    });
  }

  async function reconcile(key: string): Promise<Requeue> {
    const provider = cache.get(kinds.provider, key);
    if (provider === undefined) return undefined;
    const unenrolledHosts: Record<string, string> = {};
    let afterMs = Number.POSITIVE_INFINITY;
    for (const [name, host] of Object.entries(provider.spec.static?.hosts ?? {})) {
      const hostKey = keyOf({ ...provider.metadata, name });
      if (cache.get(kinds.host, hostKey)) {
        enrolments.forget(hostKey);
        continue;
      }
      const progress = enrolments.advance(hostKey, (deadline) => enrol(provider, name, host, deadline));
      unenrolledHosts[name] = describeProgress(progress);
      if (progress.state === "failed") afterMs = Math.min(afterMs, progress.retryInMs);
    }
    await term.commit({ writes: [updateStatus(kinds.provider, provider, { unenrolledHosts })] });
    return Number.isFinite(afterMs) ? { afterMs } : undefined;
  }

  const controller = new Controller({ name: "static enrolment", log, reconcile });
  cache.onChange(kinds.provider, (provider, before) => {
    if (!specChanged(provider, before)) return;
    // An edit may have corrected what made an enrolment fail, so its back-off is dropped.
    for (const name of Object.keys(provider.spec.static?.hosts ?? {}))
      enrolments.forget(keyOf({ ...provider.metadata, name }));
    controller.wake(keyOf(provider.metadata));
  });
  cache.onChange(kinds.host, ({ metadata }, before, removed) => {
    if (removed || before === undefined) wakeProvidersListing(keyOf(metadata));
  });

  return async () => {
    await controller.run(signal);
    await enrolments.drained();
  };
}
