// Decides the next step towards an instance, for a machine that has none.
import { conditionFalse, conditionOf, isReady, READY, type Verdict } from "../../../libs/api/conditions.js";
import type { Machine, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { hasFailed } from "../edits/statuses.js";

export type StartFacts = Readonly<{
  machine: Whole<Machine>;
  provider: Whole<Provider>;
  /** The provider's zones that the machine's constraints, subnets and volumes allow. */
  eligibleZones: readonly string[];
  /** Whether a call to the provider for this machine is under way. */
  isStarting: boolean;
}>;

export type StartStep =
  /** The machine or its provider has been edited since the last attempt, so the earlier attempts no longer count. */
  | Readonly<{ kind: "forget-attempts" }>
  /** The machine has failed for good, or the placement controller has yet to give it a zone. */
  | Readonly<{ kind: "leave-alone" }>
  | Readonly<{ kind: "wait"; verdict: Verdict }>
  | Readonly<{ kind: "retry-later"; afterMs: number }>
  | Readonly<{ kind: "refuse"; message: string }>
  /** This is stored before the provider is called, so a machine that is still pending has nothing at the provider. */
  | Readonly<{ kind: "mark-provisioning" }>
  | Readonly<{ kind: "call-provider" }>;

/** Returns a number that changes whenever the spec of the machine or of its provider does. */
export function generationsOf({ machine, provider }: Pick<StartFacts, "machine" | "provider">): number {
  return machine.metadata.generation + provider.metadata.generation;
}

export function planStart(facts: StartFacts, nowMs: number): StartStep {
  const { machine, provider } = facts;
  const { attempts, instance, zone } = machine.status;
  const providerName = `Provider ${provider.metadata.name}`;
  if (attempts && attempts.generations !== generationsOf(facts) && !facts.isStarting)
    return { kind: "forget-attempts" };
  if (hasFailed(machine)) return { kind: "leave-alone" };
  if (!isReady(provider)) {
    const cause = conditionOf(provider, READY)?.message || "not prepared yet";
    return { kind: "wait", verdict: conditionFalse("ProviderNotReady", `${providerName}: ${cause}`) };
  }

  const afterMs = (attempts?.nextAt?.getTime() ?? 0) - nowMs;
  if (afterMs > 0) return { kind: "retry-later", afterMs };
  if (zone === "" && provider.status.zones.length > 0) {
    const canBePlaced = facts.eligibleZones.length > 0;
    return canBePlaced ? { kind: "leave-alone" } : { kind: "refuse", message: `${providerName} has none of its zones` };
  }
  return instance?.value === INSTANCE.provisioning ? { kind: "call-provider" } : { kind: "mark-provisioning" };
}
