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
import type { Step } from "../step.js";
import {
  ADDON_LABEL,
  AWAITED_LABEL,
  isWorkload,
  stopAwaiting,
  unavailableWorkloads,
  type Workload,
} from "./addon-workloads.js";

type Parsed = Readonly<{
  name: string;
  isSecret: boolean;
  objects: readonly KubernetesObject[];
  leftOut: readonly string[];
}>;

const FIRST_KINDS = ["Namespace", "CustomResourceDefinition"];
/** Last, as they send requests to pods that do not run yet. */
const LAST_KINDS = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"];
const AVAILABLE_WITHIN_MS = 60_000;
const ALL_WELL_FOR_MS = 30_000;

/** An edit can overtake the operation that applies the text before it. */
const turns = new Limiter(1);
let allWellUntilMs = 0;

function parsed(name: string, { content, secret }: Addon): Parsed {
  if (content === undefined) throw new Error(`Secret ${secret?.name} has no entry ${secret?.key}; add it`);
  const { objects: given, leftOut } = parseAddon(content);
  const objects = given.map((object) => {
    const labels = {
      ...object.metadata.labels,
      [ADDON_LABEL]: name,
      ...(isWorkload(object) && { [AWAITED_LABEL]: "" }),
    };
    return { ...object, metadata: { ...object.metadata, labels } };
  });
  return { name, isSecret: secret !== undefined, objects, leftOut };
}

/** Resolves to what went wrong. One add-on's fault holds up no other. */
async function applyAll(applier: ObjectApplier, addons: readonly Parsed[]): Promise<string[]> {
  const faults: string[] = [];
  function note({ name, isSecret }: Parsed, object: KubernetesObject, { message, discreet }: ApplyFailure): void {
    faults.push(`${name}: ${describeObject(object)}: ${isSecret || object.kind === "Secret" ? discreet : message}`);
  }
  async function applyKinds(some: readonly Parsed[], takes: (kind: string) => boolean): Promise<void> {
    for (const addon of some) {
      for (const object of addon.objects.filter(({ kind }) => takes(kind))) {
        const failure = await applier.apply(object);
        if (failure) note(addon, object, failure);
      }
    }
  }
  // Other objects cannot even be tried without these.
  await applyKinds(addons, (kind) => FIRST_KINDS.includes(kind));
  const sound = new Set(addons);
  for (const addon of addons) {
    for (const object of addon.objects.filter(({ kind }) => !FIRST_KINDS.includes(kind))) {
      const failure = await applier.apply(object, true);
      if (!failure?.invalid) continue;
      note(addon, object, failure);
      sound.delete(addon);
    }
  }
  await applyKinds([...sound], (kind) => !FIRST_KINDS.includes(kind) && !LAST_KINDS.includes(kind));
  await applyKinds([...sound], (kind) => LAST_KINDS.includes(kind));
  return faults;
}

/** Resolves to a JSON map from each add-on to the hooks that were left out of it. */
async function change(api: ApiServer, applier: ObjectApplier, task: AddonTask, signal: AbortSignal): Promise<string> {
  const addons: Parsed[] = [];
  const faults: string[] = [];
  for (const [name, addon] of sortedEntries(task.apply)) {
    try {
      addons.push(parsed(name, addon));
    } catch (error) {
      faults.push(`${name}: ${messageOf(error)}`);
    }
  }
  faults.push(...(await applyAll(applier, addons)));
  for (const { name, objects } of [...addons, ...task.forget.map((name) => ({ name, objects: [] }))]) {
    const isDeclared = ({ kind, metadata }: Workload): boolean =>
      objects.some(
        ({ kind: other, metadata: { name, namespace } }) =>
          other === kind && name === metadata.name && (namespace || "default") === metadata.namespace,
      );
    await stopAwaiting(api, name, isDeclared, signal);
  }
  allWellUntilMs = 0;
  if (faults.length > 0)
    throw new Error(faults.slice(0, 3).join("; ") + (faults.length > 3 ? `; and ${faults.length - 3} more` : ""));
  return JSON.stringify(Object.fromEntries(addons.map(({ name, leftOut }) => [name, leftOut])));
}

async function awaitAvailable(api: ApiServer, signal: AbortSignal): Promise<void> {
  for (const untilMs = performance.now() + AVAILABLE_WITHIN_MS; ; await sleep(500, signal)) {
    const unavailable = await unavailableWorkloads(api, false, signal);
    if (unavailable.length === 0) return;
    allWellUntilMs = 0;
    if (performance.now() > untilMs) throw new Error(`not available yet: ${listSome(unavailable)}`);
  }
}

export const applyAddons: Step = async ({ places, operation: { addons: task = AddonTask.create() }, signal }) => {
  const api = await apiServerAt(places);
  if (task.awaitAvailable) return awaitAvailable(api, signal);
  return turns.run(async () => change(api, await ObjectApplier.at(places, signal), task, signal));
};

/** For the agent's status. While all are available, the API server is asked only now and then. */
export async function unavailableAddons(api: ApiServer, signal: AbortSignal): Promise<string[]> {
  if (performance.now() < allWellUntilMs) return [];
  const unavailable = await unavailableWorkloads(api, true, signal);
  if (unavailable.length === 0) allWellUntilMs = performance.now() + ALL_WELL_FOR_MS;
  return unavailable;
}
