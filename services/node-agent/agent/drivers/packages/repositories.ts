// The driver that gives a host its declared package repositories.
import { chmod, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { digestOf } from "../../../../../libs/base/digest.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { withScratch } from "../../../../../libs/base/files.js";
import type { Driver, DriverPlan, Goal, Step } from "../driver.js";
import type { ProxyEnvironment } from "../host/installed-packages.js";
import type { Remote } from "../host/package-manager.js";
import { describeSource, type WorkingSource } from "../host/package-sources.js";
import { fetchKey, outlasts } from "./fetched-keys.js";
import { withKeyInPlace } from "./repository-keys.js";
import { settingsOf } from "./source-files.js";
import { isInPlace, type RepositoryStatus, type SourceSystem, surveySources } from "./source-survey.js";

const RENEW_EVERY_MS = 86_400_000;

function tryWithKey(
  remote: Remote,
  { name, repository }: RepositoryStatus,
  key: string,
  proxy: ProxyEnvironment,
): Promise<void> {
  return withScratch(async (folder) => {
    const keyPath = join(folder, "key.asc");
    await writeFile(keyPath, key);
    // apt reads the key as a user of its own.
    await chmod(folder, 0o755);
    await chmod(keyPath, 0o644);
    await remote.trySource?.({ name, repository, keyPath }, proxy);
  });
}

/** Fetches and verifies a source without touching the host's own lists. Resolves to the source as it has worked. */
async function verifySource(remote: Remote, status: RepositoryStatus, proxy: ProxyEnvironment): Promise<WorkingSource> {
  const { name, repository, entries, untried, working } = status;
  const [entry] = entries;
  // A source that the host lists itself is tried with the key of the host's own entry.
  const key = entry ? undefined : (untried?.key ?? (await fetchKey(remote, repository, proxy)));
  try {
    if (key !== undefined) await tryWithKey(remote, status, key, proxy);
    else await remote.trySource?.({ name, repository, keyPath: "", settings: settingsOf(entries) }, proxy);
    return { repository, key };
  } catch (error) {
    const remedy = entry ? `check it, and the host's entry for it in ${entry.path}` : "check its address and its key";
    const meanwhile = working ? "; what worked before stays in use" : "";
    const cause = messageOf(error).replace(/\.$/, "");
    throw new Error(`cannot use ${describeSource(repository)}: ${cause}; ${remedy}${meanwhile}`, { cause: error });
  }
}

/** Gives the host only sources that have worked on it, and keeps those through an outage or a bad edit. */
export function repositoriesDriver(system: SourceSystem): Driver {
  const { packages: manager, notes } = system;
  const { remote } = manager;

  function saveWorking(name: string, working: WorkingSource): Promise<void> {
    return notes.change(({ workingSources }) => ({
      workingSources: { ...workingSources, [name]: working },
      staleLists: true,
    }));
  }

  async function writeFiles({ state }: Goal): Promise<void> {
    const { fileSteps } = await surveySources(system, state.repositories);
    for (const step of fileSteps) await step.apply(fileSteps);
  }

  async function refresh({ proxyEnvironment }: Goal): Promise<void> {
    for (const [name, working] of Object.entries(notes.values.workingSources ?? {})) {
      const keyPath = (await withKeyInPlace(system, name, working))?.keyPath;
      if (keyPath && (await system.files.read(keyPath))) await manager.replaceImportedKey?.(keyPath);
    }
    await manager.refresh(proxyEnvironment);
    await notes.change(() => ({ staleLists: false }));
  }

  async function addStep(from: Remote, status: RepositoryStatus, goal: Goal): Promise<Step> {
    const { name, repository, entries, working } = status;
    async function apply(): Promise<void> {
      await saveWorking(name, await verifySource(from, status, goal.proxyEnvironment));
      await writeFiles(goal);
      // The packages that come next need the lists. If this fails, the step for stale lists tries again and says why.
      await refresh(goal).catch(() => undefined);
    }
    const [entry] = entries;
    let detail = describeSource(repository);
    if (entry) detail += `, beside the host's entry in ${entry.path}`;
    else if (repository.keyUrl) detail += `, with the key from ${repository.keyUrl}`;
    const quiet = await isInPlace(system, status);
    return { action: working ? "change" : "add", target: name, detail, quiet, apply };
  }

  /** Looks for extended copies of keys before they expire, so that the host never loses the repository. */
  function renewStep(from: Remote, expiring: readonly RepositoryStatus[], goal: Goal): Step {
    async function apply(): Promise<void> {
      for (const { name, repository, working } of expiring) {
        // The key in place still works, and its warning stays, so a failure can wait for the next try.
        const key = await fetchKey(from, repository, goal.proxyEnvironment).catch(() => undefined);
        const isExtension = key && working?.key && outlasts(Buffer.from(key), Buffer.from(working.key));
        if (isExtension) await saveWorking(name, { repository, key });
      }
      await writeFiles(goal);
      await notes.change(() => ({ keysCheckedAtMs: Date.now() }));
    }
    return { action: "renew", target: "*", detail: "keys that end soon", quiet: true, apply };
  }

  /** Follows renamed repositories, and forgets those that are no longer declared. */
  function noteSteps(statuses: readonly RepositoryStatus[]): Step[] {
    const workingSources = Object.fromEntries(
      statuses.flatMap(({ name, working }) => (working ? [[name, working]] : [])),
    );
    if (digestOf(workingSources) === digestOf(notes.values.workingSources ?? {})) return [];
    const apply = (): Promise<void> => notes.change(() => ({ workingSources }));
    return [{ action: "note", target: "*", detail: "the sources in use", quiet: true, apply }];
  }

  /** Makes a step first note that the package lists will be out of date. */
  function markingListsStale(step: Step): Step {
    async function apply(going: readonly Step[]): Promise<void> {
      await notes.change(() => ({ staleLists: true }));
      await step.apply(going);
    }
    return { ...step, apply };
  }

  function refreshStep(goal: Goal): Step {
    return { action: "refresh", target: "*", detail: "the package lists", quiet: true, apply: () => refresh(goal) };
  }

  return {
    area: "repository",
    async plan(goal): Promise<DriverPlan> {
      const { statuses, fileSteps, watched } = await surveySources(system, goal.state.repositories);
      const steps = [...noteSteps(statuses), ...fileSteps.map(markingListsStale)];

      const expiring = statuses.filter(({ repository, untried, warning }) => repository.keyUrl && warning && !untried);
      const isRenewalDue = Math.abs(Date.now() - (notes.values.keysCheckedAtMs ?? 0)) >= RENEW_EVERY_MS;
      const renews = remote !== undefined && expiring.length > 0 && isRenewalDue;
      if (renews) steps.push(renewStep(remote, expiring, goal));
      if (fileSteps.length > 0 || renews || notes.values.staleLists) steps.push(refreshStep(goal));

      for (const status of statuses) {
        if (remote && status.untried) steps.push(await addStep(remote, status, goal));
      }
      return {
        steps,
        blocked: statuses.flatMap(({ name, blocked }) => (blocked ? { target: name, message: blocked } : [])),
        warnings: statuses.flatMap(({ name, warning }) => (warning ? `repository ${name}: ${warning}` : [])),
        watched,
      };
    },
  };
}
