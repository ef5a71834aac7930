import { type HostProfileSpec, Probe, ServiceState } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { sha256 } from "../../../../../libs/base/digest.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import type { Driver, DriverPlan, Goal, Step } from "../driver.js";
import type { Notes } from "../host/notes.js";
import { describeCommand, describeRequest } from "../redaction.js";
import { withEntry } from "../with-entry.js";

export interface ProbeRunner {
  /** Tries once, and throws the cause unless the probe passes. With `hideOutput`, a program's output is left out. */
  run(probe: Probe, options?: Readonly<{ hideOutput: boolean }>): Promise<void>;
}

export function digestOfProbe(probe: Probe): string {
  return sha256(Probe.encode(probe).finish());
}

/** Whether anything could show that a change has harmed the host. */
export function hasChecks({ state, ingressChecks = {} }: Goal): boolean {
  const runsService = Object.values(state.services).some((service) => service.state === ServiceState.RUNNING);
  return runsService || Object.keys(state.probes).length > 0 || Object.keys(ingressChecks).length > 0;
}

/** Returns the declared probes that the probes driver has activated on this host. No other is run. */
export function activeProbes(notes: Notes, { probes }: HostProfileSpec): [name: string, probe: Probe][] {
  return sortedEntries(probes).filter(
    ([name, probe]) => entryOf(notes.values.probes ?? {}, name) === digestOfProbe(probe),
  );
}

function describeProbe({ http, tcp, run }: Probe): string {
  if (http) return describeRequest(http);
  return tcp ? `TCP port ${tcp.port}` : describeCommand(run);
}

/**
 * Activates each declared probe by noting its digest. That makes a probe a change like any other, so a wrong one fails
 * on one host and does not make all of them unavailable.
 */
export function probesDriver({ notes }: Readonly<{ notes: Notes }>): Driver {
  function note(name: string, digest: string | undefined): Promise<void> {
    return notes.change(({ probes }) => ({ probes: withEntry(probes, name, digest) }));
  }

  return {
    area: "probe",
    async plan({ state }): Promise<DriverPlan> {
      const active = notes.values.probes ?? {};
      const steps: Step[] = [];
      for (const [name, probe] of sortedEntries(state.probes)) {
        const digest = digestOfProbe(probe);
        if (entryOf(active, name) === digest) continue;
        steps.push({
          action: Object.hasOwn(active, name) ? "change" : "add",
          target: name,
          detail: describeProbe(probe),
          waves: (profile) => entryOf(profile.probes, name),
          apply: () => note(name, digest),
        });
      }

      for (const name of Object.keys(active)) {
        if (Object.hasOwn(state.probes, name)) continue;
        steps.push({
          action: "remove",
          target: name,
          detail: "no longer declared",
          apply: () => note(name, undefined),
        });
      }
      return { steps };
    },
  };
}
