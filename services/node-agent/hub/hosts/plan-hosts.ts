import { setImmediate } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import {
  type Answer,
  type Assignment,
  Change,
  ClusterInfrastructure,
  type Host,
  type PlanHostsRequest,
  type PlanHostsResponse,
  ProfileMode,
  ProjectSpec,
} from "../../../../libs/api/index.js";
import { keyOf, kinds, type Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL, FACT_LABELS } from "../../../../libs/api/labels.js";
import { Limiter, withDeadline } from "../../../../libs/base/waiting.js";
import { bind } from "../../../../libs/model/machine/binding.js";
import { ingressProfiles } from "../../../../libs/model/machine/ingress-profiles.js";
import { MAX_PLAN_HOST_STEPS, TOO_MANY_HOST_STEPS } from "../../../../libs/model/manifest/limits.js";
import { ApiError } from "../../../../libs/rpc/errors.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import type { Store } from "../../../../libs/store/store.js";
import { goalOf } from "../../agent/drivers/driver.js";
import { preview } from "../../agent/system/preview.js";
import { simulatedSystem } from "../../agent/system/simulated-system.js";
import { assignmentFor, type Declarations } from "../assignment/desired-state.js";
import type { Sessions } from "../streams/sessions.js";

const ANSWER_WITHIN_MS = 15_000;

/** Asks the agent of each host whose state would change. A host that does not exist yet is taken to be blank. */
export async function planHosts(
  request: PlanHostsRequest,
  { store, keyring, sessions }: Readonly<{ store: Store; keyring: Keyring; sessions: Sessions | undefined }>,
  signal: AbortSignal,
): Promise<PlanHostsResponse> {
  const { project } = request;
  const byName = <T extends { metadata: { name: string } }>(all: T[]): Map<string, T> =>
    new Map(all.map((r) => [r.metadata.name, r]));
  const secrets = byName(await store.all(kinds.secret, project));
  const memberships = byName(await store.all(kinds.clusterMembership, project));
  const existing = await store.all(kinds.host, project);
  const known = byName(existing);
  const newHosts = request.newHosts.map(({ host: given = {}, ...spec }) => {
    const host = kinds.host.complete(given);
    const node = kinds.machine.complete({
      metadata: host.metadata,
      spec,
      status: { simulated: host.status.facts?.simulated ?? false },
    });
    const lent = known.get(host.metadata.name);
    if (lent === undefined || lent.metadata.owner) return { ...host, node };
    return {
      ...bind(
        lent,
        kinds.machine.complete({ metadata: host.metadata, spec: { profiles: host.spec.profiles } }),
        undefined,
      ),
      node,
    };
  });
  const machines = byName(await store.all(kinds.machine, project));
  const planned = byName(newHosts);
  const machineOf: Declarations["machineOf"] = ({ metadata: { name } }) =>
    planned.get(name)?.node ?? machines.get(name);
  const leaving = new Set(request.leavingHosts);
  const changed = byName(request.changedHosts.map(kinds.host.complete));
  const staying = existing.filter(({ metadata: { name } }) => !leaving.has(name) && !planned.has(name));
  const hosts = [...staying.map((host) => changed.get(host.metadata.name) ?? host), ...newHosts];
  const infrastructures = await store.all(kinds.clusterInfrastructure, project);
  function among(all: Whole<ClusterInfrastructure>[]): Declarations["infrastructureOf"] {
    const named = byName(all);
    return ({ metadata }) => named.get(metadata.labels[CLUSTER_LABEL] ?? "");
  }
  const stored: Declarations = {
    project: (await store.get(kinds.project, "", project))?.spec,
    infrastructureOf: among(infrastructures),
    hosts: () => existing,
    machineOf: ({ metadata }) => machines.get(metadata.name),
    ingressProfiles: infrastructures.flatMap(ingressProfiles),
    profiles: await store.all(kinds.hostProfile, project),
    sealedSecret: (name) => secrets.get(name)?.spec.sealed,
  };
  const supposed: Declarations = {
    project: { ...ProjectSpec.decode(request.projectSpec), proxy: request.proxy },
    infrastructureOf: among(
      request.infrastructures.map((bytes) => kinds.clusterInfrastructure.complete(ClusterInfrastructure.decode(bytes))),
    ),
    hosts: () => hosts,
    machineOf,
    profiles: request.profiles.map(kinds.hostProfile.complete),
    ingressProfiles: request.ingressProfiles.map(kinds.hostProfile.complete),
    sealedSecret: (name) => request.secrets.find((secret) => secret.name === name)?.sealed ?? stored.sealedSecret(name),
  };

  async function ask(host: Whole<Host>, wanted: Assignment): Promise<Pick<Answer, "changes" | "warnings"> | undefined> {
    if (host.metadata.uid === "") {
      const { changes, warnings } = await preview(await simulatedSystem(host.metadata.name), goalOf(wanted));
      // A new machine's first state waits for no wave.
      return { changes: changes.map((change) => ({ ...change, inWaves: false })), warnings };
    }
    const session = sessions?.get(keyOf(host.metadata));
    return session && withDeadline(signal, ANSWER_WITHIN_MS, (deadline) => session.ask({ preview: wanted }, deadline));
  }

  const warnings: string[] = [];
  async function changesOn(host: Whole<Host>): Promise<Change[]> {
    const { name, labels, uid } = host.metadata;
    const membership = memberships.get(labels[CLUSTER_LABEL] ?? "");
    const wanted = assignmentFor(host, supposed, membership, keyring);
    if ("reason" in wanted) {
      warnings.push(`Host ${name} would get no change: ${wanted.message}`);
      return [];
    }
    const current = uid === "" ? undefined : assignmentFor(known.get(name) ?? host, stored, membership, keyring);
    if (current && "stateId" in current && current.stateId === wanted.stateId) return [];

    const { changes, warnings: told = [] } = (await ask(host, wanted)) ?? {};
    warnings.push(...told.map((warning) => `Host ${name}: ${warning}`));
    if (host.status.hold) warnings.push(`Host ${name} is held, so its steps wait until the hold ends`);
    else if (wanted.state?.mode === ProfileMode.OBSERVE)
      warnings.push(`Host ${name} is only observed, so its steps are not taken`);
    if (changes === undefined) warnings.push(`Host ${name} does not answer, so its steps are unknown`);
    const where = { kind: "Host", project, name, simulated: host.status.facts?.simulated ?? false };
    const unknown = Change.fromPartial({ action: "converge", detail: "once its agent is back" });
    return (changes ?? [unknown]).map((change) => ({ ...change, ...where }));
  }

  for (const { metadata, spec } of newHosts.length > 0 ? supposed.profiles : []) {
    if (!Object.values(FACT_LABELS).some((label) => spec.selector?.matchLabels[label])) continue;
    warnings.push(
      `HostProfile ${metadata.name} selects by facts, so it may also reach the new hosts once they have enrolled`,
    );
  }
  const limiter = new Limiter(64);
  let steps = 0;
  async function countedChangesOn(host: Whole<Host>): Promise<Change[]> {
    // The steps of a new host are worked out here with nothing to wait for, and others must be answered meanwhile.
    await setImmediate();
    signal.throwIfAborted();
    const own = steps > MAX_PLAN_HOST_STEPS ? [] : await changesOn(host);
    steps += own.length;
    if (steps > MAX_PLAN_HOST_STEPS)
      throw new ApiError(status.RESOURCE_EXHAUSTED, "PLAN_TOO_LARGE", TOO_MANY_HOST_STEPS);
    return own;
  }
  const changes = await Promise.all(hosts.map((host) => limiter.run(() => countedChangesOn(host))));
  return { changes: changes.flat(), warnings: warnings.sort() };
}
