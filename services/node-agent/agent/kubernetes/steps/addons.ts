// Applies a cluster's add-ons, and waits until their workloads are available.
import { type Addon, AddonTask } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { listSome } from "../../../../../libs/base/text.js";
import { Limiter, sleep } from "../../../../../libs/base/waiting.js";
import {
  describeObject,
  type KubernetesObject,
  parseAddon,
} from "../../../../../libs/model/kubernetes/addon-objects.js";
import type { ApiServer } from "../clients/api-server.js";
import { type ApplyFailure, ObjectApplier } from "../clients/object-applier.js";
import { apiServerAt } from "../clients/places.js";
import type { NodeStep } from "../step.js";
import {
  ADDON_LABEL,
  AWAITED_LABEL,
  isWorkload,
  stopAwaiting,
  unavailableWorkloads,
  type Workload,
} from "./addon-workloads.js";

type LabelledAddon = Readonly<{
  name: string;
  /** This is true if the add-on's text comes from a Secret, so that no message may quote it. */
  isSecret: boolean;
  objects: readonly KubernetesObject[];
  /** The hooks in the add-on's text, which are not applied. */
  leftOut: readonly string[];
}>;

/** These kinds are applied first, as other objects cannot even be tried without them. */
const FIRST_KINDS = ["Namespace", "CustomResourceDefinition"];
/** These kinds are applied last, as they send requests to pods that do not run yet. */
const LAST_KINDS = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"];
const AVAILABLE_WITHIN_MS = 60_000;
const POLL_MS = 500;
const MAX_FAULTS_SHOWN = 3;
/** How long the status trusts a finding that all add-ons are available. */
const AVAILABILITY_CACHE_MS = 30_000;

/** The operation for an edited add-on could otherwise overtake the one that applies its earlier text. */
const oneAtATime = new Limiter(1);
let assumeAvailableUntilMs = 0;

function parseAndLabel(name: string, { content, secret }: Addon): LabelledAddon {
  if (content === undefined) throw new Error(`Secret ${secret?.name} has no entry ${secret?.key}; add it`);
  const { objects: given, leftOut } = parseAddon(content);
  const objects = given.map((object) => {
    const labels: Record<string, string> = { ...object.metadata.labels, [ADDON_LABEL]: name };
    if (isWorkload(object)) labels[AWAITED_LABEL] = "";
    return { ...object, metadata: { ...object.metadata, labels } };
  });
  return { name, isSecret: secret !== undefined, objects, leftOut };
}

function describeFault({ name, isSecret }: LabelledAddon, object: KubernetesObject, failure: ApplyFailure): string {
  const mayQuoteSecret = isSecret || object.kind === "Secret";
  return `${name}: ${describeObject(object)}: ${mayQuoteSecret ? failure.redactedMessage : failure.message}`;
}

/** Applies the objects whose kind `isSelected` accepts, and resolves to the faults. */
async function applyKinds(
  applier: ObjectApplier,
  addons: readonly LabelledAddon[],
  isSelected: (kind: string) => boolean,
): Promise<string[]> {
  const faults: string[] = [];
  for (const addon of addons) {
    for (const object of addon.objects.filter(({ kind }) => isSelected(kind))) {
      const failure = await applier.apply(object);
      if (failure) faults.push(describeFault(addon, object, failure));
    }
  }
  return faults;
}

/** Applies an add-on's objects as a dry run, and resolves to the faults of those that can never be accepted. */
async function findInvalidObjects(applier: ObjectApplier, addon: LabelledAddon): Promise<string[]> {
  const faults: string[] = [];
  for (const object of addon.objects.filter(({ kind }) => !FIRST_KINDS.includes(kind))) {
    const failure = await applier.apply(object, true);
    if (failure?.invalid) faults.push(describeFault(addon, object, failure));
  }
  return faults;
}

/** Resolves to the faults. An add-on with an invalid object is skipped, and does not hold up the others. */
async function applyAll(applier: ObjectApplier, addons: readonly LabelledAddon[]): Promise<string[]> {
  const faults = await applyKinds(applier, addons, (kind) => FIRST_KINDS.includes(kind));

  const valid: LabelledAddon[] = [];
  for (const addon of addons) {
    const invalid = await findInvalidObjects(applier, addon);
    faults.push(...invalid);
    if (invalid.length === 0) valid.push(addon);
  }

  const isOrdinary = (kind: string): boolean => !FIRST_KINDS.includes(kind) && !LAST_KINDS.includes(kind);
  faults.push(...(await applyKinds(applier, valid, isOrdinary)));
  faults.push(...(await applyKinds(applier, valid, (kind) => LAST_KINDS.includes(kind))));
  return faults;
}

function declares(objects: readonly KubernetesObject[], workload: Workload): boolean {
  return objects.some(
    ({ kind, metadata }) =>
      kind === workload.kind &&
      metadata.name === workload.metadata.name &&
      (metadata.namespace || "default") === workload.metadata.namespace,
  );
}

function summariseFaults(faults: readonly string[]): string {
  const shown = faults.slice(0, MAX_FAULTS_SHOWN);
  if (faults.length > shown.length) shown.push(`and ${faults.length - shown.length} more`);
  return shown.join("; ");
}

/** Resolves to a JSON map from each add-on to the hooks that were left out of it. */
async function applyTask(
  api: ApiServer,
  applier: ObjectApplier,
  task: AddonTask,
  signal: AbortSignal,
): Promise<string> {
  const addons: LabelledAddon[] = [];
  const faults: string[] = [];
  for (const [name, addon] of sortedEntries(task.apply)) {
    try {
      addons.push(parseAndLabel(name, addon));
    } catch (error) {
      faults.push(`${name}: ${messageOf(error)}`);
    }
  }
  faults.push(...(await applyAll(applier, addons)));

  for (const { name, objects } of addons)
    await stopAwaiting(api, name, (workload) => declares(objects, workload), signal);
  for (const name of task.forget) await stopAwaiting(api, name, () => false, signal);
  assumeAvailableUntilMs = 0;

  if (faults.length > 0) throw new Error(summariseFaults(faults));
  return JSON.stringify(Object.fromEntries(addons.map(({ name, leftOut }) => [name, leftOut])));
}

async function awaitAvailable(api: ApiServer, signal: AbortSignal): Promise<void> {
  const deadlineMs = performance.now() + AVAILABLE_WITHIN_MS;
  while (true) {
    const unavailable = await unavailableWorkloads(api, { cached: false }, signal);
    if (unavailable.length === 0) return;
    assumeAvailableUntilMs = 0;
    if (performance.now() > deadlineMs) throw new Error(`not available yet: ${listSome(unavailable)}`);
    await sleep(POLL_MS, signal);
  }
}

export const applyAddons: NodeStep = async ({ places, operation: { addons: task = AddonTask.create() }, signal }) => {
  const api = await apiServerAt(places);
  if (task.awaitAvailable) return awaitAvailable(api, signal);
  return oneAtATime.run(async () => applyTask(api, await ObjectApplier.at(places, signal), task, signal));
};

/** Lists the unavailable workloads for the agent's status. While there are none, the API server is seldom asked. */
export async function unavailableAddons(api: ApiServer, signal: AbortSignal): Promise<string[]> {
  if (performance.now() < assumeAvailableUntilMs) return [];
  const unavailable = await unavailableWorkloads(api, { cached: true }, signal);
  if (unavailable.length === 0) assumeAvailableUntilMs = performance.now() + AVAILABILITY_CACHE_MS;
  return unavailable;
}
