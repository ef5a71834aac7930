// Reports the sources that the last fetch of the package lists could not read, and tries them again.
import type { Blocked, Driver, DriverPlan, Goal, Step } from "../driver.js";
import {
  type DeadSource,
  describeSource,
  isSameSource,
  locationOf,
  type RefreshOutcome,
  type WorkingSource,
} from "../host/package-sources.js";
import type { PackageSystem } from "./package-run.js";

/** Each retry contacts every source, so a source that only causes a warning is retried less often. */
const RETRY_MS = { blocked: 30_000, warned: 300_000 };

type DeadSourceFindings = Readonly<{ blocked: Blocked[]; warnings: string[] }>;

function isForSecurity({ url, suite }: DeadSource): boolean {
  return /\bsecurity\b/.test(`${url} ${suite}`);
}

/**
 * Sorts dead sources into problems and warnings. A declared source is a problem. One of the host's own causes only a
 * warning, unless the host is to install updates and cannot learn of them without that source.
 */
export function classifyDeadSources(
  { dead, areAllDead }: RefreshOutcome,
  declared: Readonly<Record<string, WorkingSource>>,
  wantsUpdates: boolean,
): DeadSourceFindings {
  const findings: DeadSourceFindings = { blocked: [], warnings: [] };
  for (const source of dead) {
    const address = describeSource(source);
    const cause = source.message.replace(/\.$/, "");
    const names = Object.entries(declared).flatMap(([name, { repository }]) =>
      isSameSource(repository, source) ? name : [],
    );
    if (names.length > 0) {
      const message = `cannot read ${address}: ${cause}; it has worked before, so it stays and is tried again`;
      findings.blocked.push(...names.map((target) => ({ target, message })));
    } else if (wantsUpdates && (areAllDead || isForSecurity(source))) {
      const message = `updates cannot be looked for without it: ${cause}; repair or remove it on the host`;
      findings.blocked.push({ target: address, message });
    } else {
      const effect = "so its packages and updates are out of reach";
      findings.warnings.push(`cannot read the host's source ${address}, ${effect}: ${cause}; repair or remove it`);
    }
  }
  return findings;
}

const locationsIn = (outcome: RefreshOutcome | undefined): string =>
  (outcome?.dead ?? []).map(locationOf).sort().join();

/** This driver must run after those that fetch the lists, so that what they find is reported in the same pass. */
export function deadSourcesDriver({ packages: manager, notes }: PackageSystem): Driver {
  /** Saves the outcome, so that it outlives the process. The lists are new too, so the updates are worked out again. */
  async function saveOutcome(): Promise<void> {
    const outcome = manager.lastRefresh;
    await notes.change(({ failedRefresh, updatesCheckedAtMs = 0 }) => ({
      failedRefresh: outcome?.dead.length ? outcome : undefined,
      updatesCheckedAtMs: failedRefresh && outcome ? outcome.atMs : updatesCheckedAtMs,
    }));
  }

  function retryStep({ proxyEnvironment }: Goal): Step {
    const apply = (): Promise<void> => manager.refresh(proxyEnvironment).then(saveOutcome);
    return { action: "retry", target: "*", detail: "the dead sources", quiet: true, apply };
  }

  return {
    area: "repository",
    async plan(goal): Promise<DriverPlan> {
      const { failedRefresh, workingSources = {} } = notes.values;
      const { lastRefresh } = manager;
      const outcome = lastRefresh ?? failedRefresh;
      const steps: Step[] = [];
      if (locationsIn(outcome) !== locationsIn(failedRefresh)) {
        steps.push({ action: "note", target: "dead sources", detail: "", quiet: true, apply: saveOutcome });
      }
      if (outcome === undefined || outcome.dead.length === 0) return { steps };

      const findings = classifyDeadSources(outcome, workingSources, goal.state.updates !== undefined);
      const retryMs = findings.blocked.length > 0 ? RETRY_MS.blocked : RETRY_MS.warned;
      const dueInMs = retryMs - Math.abs(Date.now() - (lastRefresh?.atMs ?? 0));
      if (dueInMs <= 0) return { steps: [retryStep(goal)], ...findings };
      return { steps, ...findings, recheckInMs: dueInMs };
    },
  };
}
