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
import { isInPlace, type SourceSystem, type Standing, surveySources } from "./source-survey.js";

const RENEW_EVERY_MS = 86_400_000;

function tryWithKey(
  remote: Remote,
  { name, repository }: Standing,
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

/** Fetches and verifies a source away from the host's own lists. Resolves to what has worked. */
async function tryOut(remote: Remote, standing: Standing, proxy: ProxyEnvironment): Promise<WorkingSource> {
  const { name, repository, entries, untried, working } = standing;
  const [entry] = entries;
  const key = entry ? undefined : (untried?.key ?? (await fetchKey(remote, repository, proxy)));
  try {
    if (key !== undefined) await tryWithKey(remote, standing, key, proxy);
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

  function noteWorking(name: string, working: WorkingSource): Promise<void> {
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

  async function addStep(from: Remote, standing: Standing, goal: Goal): Promise<Step> {
    const { name, repository, entries, working } = standing;
    async function apply(): Promise<void> {
      await noteWorking(name, await tryOut(from, standing, goal.proxyEnvironment));
      await writeFiles(goal);
      // The packages that come next need the lists. If this fails, the step for stale lists tries again and says why.
      await refresh(goal).catch(() => undefined);
    }
    const [entry] = entries;
    const key = repository.keyUrl && `, with the key from ${repository.keyUrl}`;
    const detail = describeSource(repository) + (entry ? `, beside the host's entry in ${entry.path}` : key);
    const quiet = await isInPlace(system, standing);
    return { action: working ? "change" : "add", target: name, detail, quiet, apply };
  }

  /** Takes an extension before the key ends, so that the repository is never away. */
  function renewStep(from: Remote, ending: readonly Standing[], goal: Goal): Step {
    async function apply(): Promise<void> {
      for (const { name, repository, working } of ending) {
        // The key in place still works, and its warning stays, so a failure can wait for the next try.
        const key = await fetchKey(from, repository, goal.proxyEnvironment).catch(() => undefined);
        const isExtension = key && working?.key && outlasts(Buffer.from(key), Buffer.from(working.key));
        if (isExtension) await noteWorking(name, { repository, key });
      }
      await writeFiles(goal);
      await notes.change(() => ({ keysCheckedAtMs: Date.now() }));
    }
    return { action: "renew", target: "*", detail: "keys that end soon", quiet: true, apply };
  }

  /** Follows renamed repositories, and forgets those that are no longer declared. */
  function noteSteps(standings: readonly Standing[]): Step[] {
    const workingSources = Object.fromEntries(
      standings.flatMap(({ name, working }) => (working ? [[name, working]] : [])),
    );
    if (digestOf(workingSources) === digestOf(notes.values.workingSources ?? {})) return [];
    const apply = (): Promise<void> => notes.change(() => ({ workingSources }));
    return [{ action: "note", target: "*", detail: "the sources in use", quiet: true, apply }];
  }

  function stalingLists(step: Step): Step {
    return { ...step, apply: (going) => notes.change(() => ({ staleLists: true })).then(() => step.apply(going)) };
  }

  return {
    area: "repository",
    async plan(goal): Promise<DriverPlan> {
      const { standings, fileSteps, watched } = await surveySources(system, goal.state.repositories);
      const steps = [...noteSteps(standings), ...fileSteps.map(stalingLists)];
      const ending = standings.filter(({ repository, untried, warning }) => repository.keyUrl && warning && !untried);
      const isRenewalDue = Math.abs(Date.now() - (notes.values.keysCheckedAtMs ?? 0)) >= RENEW_EVERY_MS;
      const renews = remote !== undefined && ending.length > 0 && isRenewalDue;
      if (renews) steps.push(renewStep(remote, ending, goal));
      if (fileSteps.length > 0 || renews || notes.values.staleLists) {
        steps.push({
          action: "refresh",
          target: "*",
          detail: "the package lists",
          quiet: true,
          apply: () => refresh(goal),
        });
      }
      for (const standing of standings)
        if (remote && standing.untried) steps.push(await addStep(remote, standing, goal));
      return {
        steps,
        blocked: standings.flatMap(({ name, blocked }) => (blocked ? { target: name, message: blocked } : [])),
        warnings: standings.flatMap(({ name, warning }) => (warning ? `repository ${name}: ${warning}` : [])),
        watched,
      };
    },
  };
}
