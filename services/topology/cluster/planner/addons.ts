// Applies the add-ons that have changed, and waits until they are available. No machine waits for an add-on.
import { type Addon, AddonStanding, AddonTask, NodeAction } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { digestOf, sha256 } from "../../../../libs/base/digest.js";
import { listSome } from "../../../../libs/base/text.js";
import { parseAddon } from "../../../../libs/model/kubernetes/addon-objects.js";
import type { Facts } from "./facts/facts.js";
import { combine, type Decision, NOTHING, type PlanStep, wait } from "./steps/decision.js";
import { storedOperation } from "./steps/operation-names.js";
import { run } from "./steps/operations.js";
import { along, type Progress } from "./steps/progress.js";

type Addons = Readonly<Record<string, Addon>>;

const MAX_NAMED_HOOKS = 20;

/** A Secret's text is not hashed, as anyone who reads the status could then test guesses at it. */
function digestOfAddon({ snapshot }: Facts, { content = "", secret }: Addon): string {
  const digest = secret ? digestOf([secret, snapshot.secretGeneration(secret.name)]) : sha256(content);
  return digest.slice(0, 16);
}

/** The operation is removed as soon as it has succeeded, so that it is never taken for that of a later task. */
function runTask(facts: Facts, task: Partial<AddonTask>, key: string): Progress & Readonly<{ output: string }> {
  const request = { action: NodeAction.APPLY_ADDONS, addons: AddonTask.fromPartial(task), key };
  const progress = run(facts, request);
  const operation = storedOperation(facts, request);
  if (!progress.isDone || operation === undefined) return { ...progress, output: "" };
  return { ...along(progress, { removeOperations: [operation] }), output: facts.snapshot.outputOf(operation) };
}

/** An agent's output is outside data, and a simulated agent has none. */
function reportedLeftOut(output: string, name: string): string[] {
  try {
    const hooks = entryOf(JSON.parse(output) as Record<string, unknown>, name);
    return Array.isArray(hooks) ? hooks.map(String) : [];
  } catch {
    return [];
  }
}

/** The planner never reads a Secret, so only the agent can say which of Helm's hooks were in one. */
function describeLeftOut(name: string, { content }: Addon, output: string): string {
  const hooks = content === undefined ? reportedLeftOut(output, name) : parseAddon(content).leftOut;
  if (hooks.length === 0) return "";
  return `without Helm's delete, rollback and test hooks: ${listSome(hooks, MAX_NAMED_HOOKS)}`;
}

function stepFor(name: string, addon: Addon | undefined, output: string): PlanStep {
  const detail = addon ? describeLeftOut(name, addon, output) : "its objects stay in the cluster";
  return { action: addon ? "apply" : "forget", kind: "Addon", name, group: "", detail };
}

/** Applies the add-ons that have changed. Returns undefined if the cluster has every add-on as declared. */
function applyChanged(facts: Facts, addons: Addons, { applied }: AddonStanding): Decision | undefined {
  const digests = Object.fromEntries(
    Object.entries(addons).map(([name, addon]) => [name, digestOfAddon(facts, addon)]),
  );
  const changed = Object.entries(addons).filter(([name]) => entryOf(applied, name) !== digests[name]);
  const forget = Object.keys(applied).filter((name) => !Object.hasOwn(addons, name));
  const touched = [...changed.map(([name]) => name), ...forget].sort();
  if (touched.length === 0) return undefined;

  const applying = runTask(facts, { apply: Object.fromEntries(changed), forget }, digestOf([digests, touched]));
  if (applying.isDone) {
    const steps = touched.map((name) => stepFor(name, entryOf(addons, name), applying.output));
    return combine([applying, { steps, clusterStatus: { addons: { applied: digests, available: false } } }]);
  }
  // Their digests are cleared, so that an add-on that fails halfway is applied again even if its earlier text comes
  // back.
  const cleared = { ...applied, ...Object.fromEntries(touched.map((name) => [name, ""])) };
  return combine([applying, { clusterStatus: { addons: { applied: cleared, available: false } } }]);
}

function awaitAvailable(facts: Facts, status: AddonStanding): Decision {
  if (status.available) return NOTHING;
  const unavailable = facts.view?.unavailableAddons ?? [];
  if (unavailable.length > 0) {
    const remedy = `their pods becoming ready; look at them with oakum kubeconfig ${facts.cluster.metadata.name}`;
    return wait(facts.reference, "AddonsPending", `not available yet: ${listSome(unavailable)}`, { remedy });
  }

  const available = { clusterStatus: { addons: { ...status, available: true } } };
  if (facts.members.every(({ machine }) => machine.status.simulated)) return available;
  // The view can be older than what was applied, so an agent is asked once more.
  const confirming = runTask(facts, { awaitAvailable: true }, "available");
  return confirming.isDone ? combine([confirming, available]) : confirming;
}

export function planAddons(facts: Facts, soFar: Decision): Decision {
  const { infrastructure, initializedAt, view } = facts;
  if (!initializedAt || !view || !infrastructure) return NOTHING;
  // The add-ons are part of the stored infrastructure, and this plan is about to change that.
  if (soFar.infrastructure) return NOTHING;
  const status = facts.cluster.status.addons ?? AddonStanding.create();
  return applyChanged(facts, infrastructure.spec.addons, status) ?? awaitAvailable(facts, status);
}
