import type { Repository } from "../../../../libs/api/index.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import type { Blocked, Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../files/files.js";
import { type OwnFile, ownFileSteps } from "../files/own-files.js";
import type { Environment, PackageManager, Remote, Source } from "./manager.js";
import type { PackageSystem } from "./packages.js";
import { readSigningKeys, rearmour } from "./signing-keys.js";

const WARN_AHEAD_MS = 30 * 86_400_000;

/** Judged by the key that lasts longest, as a file may hold a repository's old key beside its new one. */
function judgeKey(file: Buffer, nowMs: number): Readonly<{ expired: boolean; message: string }> | undefined {
  const keys = readSigningKeys(file);
  const key = keys.find(({ expiresAtMs }) => keys.every((other) => other.expiresAtMs <= expiresAtMs));
  if (key === undefined || key.expiresAtMs - nowMs > WARN_AHEAD_MS) return undefined;
  const [expired, day] = [key.expiresAtMs <= nowMs, new Date(key.expiresAtMs).toISOString().slice(0, 10)];
  const remedy = "get the extended or new key from its publisher";
  return { expired, message: `its key ${key.fingerprint} ${expired ? "expired" : "expires"} on ${day}; ${remedy}` };
}

/** Why a key from `keyUrl` cannot be used. */
function faultOf(key: Buffer, { keyFingerprint }: Repository): string | undefined {
  const keys = readSigningKeys(key);
  const stranger = keys.find(({ fingerprint }) => keyFingerprint !== "" && fingerprint !== keyFingerprint);
  if (keys.length === 0) return "it is no OpenPGP key; check the URL";
  if (stranger) return `it is the key ${stranger.fingerprint}, not ${keyFingerprint}; if you trust it, give it as key`;
  const verdict = judgeKey(key, Date.now());
  return verdict?.expired ? verdict.message : undefined;
}

/** Resolves to the key, armoured. */
export async function fetchKey(remote: Remote, repository: Repository, proxy: Environment): Promise<string> {
  const { keyUrl } = repository;
  const key = await remote.download(keyUrl, proxy).catch((error: unknown) => {
    throw new Error(`cannot fetch ${keyUrl}: ${messageOf(error)}`, { cause: error });
  });
  const fault = faultOf(key, repository);
  if (fault) throw new Error(`${keyUrl} is refused: ${fault}`);
  return rearmour(key);
}

/** A fetched key is named for its URL, so that another URL's key is never taken for it. */
export function keyPathOf({ keyFolder }: PackageManager, name: string, { keyFile, keyUrl }: Repository): string {
  return keyFile || `${keyFolder}/oakum-${name}${keyUrl && `-${sha256(keyUrl).slice(0, 8)}`}.asc`;
}

/** `key` is undefined while it has to be fetched. */
type Standing = Readonly<{ key?: string | undefined; blocked?: string; warning?: string | undefined }>;

function standingOf(repository: Repository, keyPath: string, key: Buffer | undefined): Standing {
  if (repository.keyUrl !== "") return { key: key && !faultOf(key, repository) ? key.toString() : undefined };
  if (key === undefined) return { blocked: `its key ${keyPath} does not exist; add it under files, or use key` };
  const verdict = judgeKey(key, Date.now());
  return verdict?.expired ? { blocked: verdict.message } : { key: repository.key, warning: verdict?.message };
}

export function repositoriesDriver(system: PackageSystem & Readonly<{ files: FileStore }>): Driver {
  const { packages: manager, files, notes } = system;
  const { remote } = manager;

  function fetchStep(from: Remote, { name, repository, keyPath }: Source, proxy: Environment): Step {
    async function apply(going: readonly Step[]): Promise<void> {
      const key = { path: keyPath, content: await fetchKey(from, repository, proxy) };
      const steps = await ownFileSteps(system, "repository", [key, manager.sourceFile(name, repository, keyPath)]);
      for (const step of steps.filter(({ action }) => action !== "remove")) await step.apply(going);
    }
    return { action: "add", target: name, detail: `with the key from ${repository.keyUrl}`, apply };
  }

  /** apt refuses all work if two entries of one repository name different keys, and an administrator's comes first. */
  async function needed(repositories: Readonly<Record<string, Repository>>): Promise<Source[]> {
    const sources: Source[] = [];
    for (const [name, repository] of sortedEntries(repositories)) {
      const { url, suite, keyFile } = repository;
      if (suite === "/" && keyFile === "" && (await remote?.isListed(url))) continue;
      sources.push({ name, repository, keyPath: keyPathOf(manager, name, repository) });
    }
    return sources;
  }

  return {
    area: "repository",
    async plan({ state, proxyEnvironment }): Promise<DriverPlan> {
      const [wanted, blocked, warnings, watched]: [OwnFile[], Blocked[], string[], string[]] = [[], [], [], []];
      const fetches: Step[] = [];
      for (const source of await needed(state.repositories)) {
        const { name, repository, keyPath } = source;
        const key = repository.key ? Buffer.from(repository.key) : await files.read(keyPath);
        const standing = standingOf(repository, keyPath, key);
        watched.push(keyPath);
        if (standing.warning) warnings.push(`repository ${name}: ${standing.warning}`);
        if (standing.key) wanted.push({ path: keyPath, content: standing.key });
        // A source that cannot be verified is kept away, as it would fail every refresh, those of other repositories too.
        if (standing.blocked) blocked.push({ target: name, message: standing.blocked });
        else if (standing.key === undefined && remote) fetches.push(fetchStep(remote, source, proxyEnvironment));
        else wanted.push(manager.sourceFile(name, repository, keyPath));
      }

      const steps = [...(await ownFileSteps(system, "repository", wanted)), ...fetches].map(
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
