import { sortedEntries } from "../../../../libs/base/order.js";
import type { Blocked, Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../files/files.js";
import { type OwnFile, ownFileSteps } from "../files/own-files.js";
import type { PackageSystem } from "./packages.js";
import { readSigningKeys } from "./signing-keys.js";

const WARN_AHEAD_MS = 30 * 86_400_000;

/** Judged by the key that lasts longest, as a file may hold a repository's old key beside its new one. */
export function judgeKey(file: Buffer, nowMs: number): Readonly<{ expired: boolean; message: string }> | undefined {
  const keys = readSigningKeys(file);
  const key = keys.find(({ expiresAtMs }) => keys.every((other) => other.expiresAtMs <= expiresAtMs));
  if (key === undefined || key.expiresAtMs - nowMs > WARN_AHEAD_MS) return undefined;
  const [expired, day] = [key.expiresAtMs <= nowMs, new Date(key.expiresAtMs).toISOString().slice(0, 10)];
  const remedy = "get the extended or new key from its publisher";
  return { expired, message: `its key ${key.fingerprint} ${expired ? "expired" : "expires"} on ${day}; ${remedy}` };
}

export function repositoriesDriver(system: PackageSystem & Readonly<{ files: FileStore }>): Driver {
  const { packages: manager, files, notes } = system;
  return {
    area: "repository",
    async plan({ state, proxyEnvironment }): Promise<DriverPlan> {
      const [wanted, blocked, warnings, watched]: [OwnFile[], Blocked[], string[], string[]] = [[], [], [], []];
      for (const [name, repository] of sortedEntries(state.repositories)) {
        const keyPath = repository.keyFile || `${manager.keyFolder}/oakum-${name}.asc`;
        const key = repository.key ? Buffer.from(repository.key) : await files.read(keyPath);
        watched.push(keyPath);
        // A source that cannot be verified is kept away, as it would fail every refresh, those of other repositories too.
        if (key === undefined) {
          blocked.push({ target: name, message: `its key ${keyPath} does not exist; add it under files, or use key` });
          continue;
        }
        const verdict = judgeKey(key, Date.now());
        if (verdict?.expired) {
          blocked.push({ target: name, message: verdict.message });
          continue;
        }
        if (verdict) warnings.push(`repository ${name}: ${verdict.message}`);
        if (repository.key) wanted.push({ path: keyPath, content: repository.key });
        wanted.push(manager.sourceFile(name, repository, keyPath));
      }

      const steps = (await ownFileSteps(system, "repository", wanted)).map(
        (step): Step => ({
          ...step,
          apply: (going) => notes.change(() => ({ staleLists: true })).then(() => step.apply(going)),
        }),
      );
      const apply = (): Promise<void> =>
        manager.refresh(proxyEnvironment).then(() => notes.change(() => ({ staleLists: false })));
      if (steps.length > 0 || notes.values.staleLists) {
        steps.push({ action: "refresh", target: "*", detail: "the package lists", quiet: true, apply });
      }
      return { steps, blocked, warnings, watched: [...watched, ...wanted.map(({ path }) => path)] };
    },
  };
}
