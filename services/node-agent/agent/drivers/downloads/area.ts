import { Assignment, Download, type HostProfileSpec, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { hideInUrls } from "../../../../../libs/api/redaction/hide.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import { type HostArea, presentKeys, restoreDeclarable, unrecordedKeys } from "../area.js";
import { type Blocked, type Driver, type DriverPlan, type Goal, planEach, type Step } from "../driver.js";
import { keepOriginal, type OriginalsSystem } from "../files/originals.js";
import { pathsBackend } from "../files/paths.js";
import type { HostBackend, SimulatedState } from "../host/backend.js";
import type { BaseSystem } from "../host/base-system.js";
import { NO_REACTIONS, stepWithReactions } from "../services/reactions.js";
import { DiskDownloadStore, type DownloadStore, type WantedDownload } from "./download-store.js";

type Downloads = Record<string, Download>;

const FETCH_TIMEOUT_MS = 1_800_000;

/** A simulated host fetches nothing. */
function simulatedStore({ section, update }: SimulatedState): DownloadStore {
  const installed = section<Record<string, string>>("downloads", {});
  const digestOfResult = ({ sha256, stripComponents, mode, owner, group }: Download): string =>
    digestOf([sha256, stripComponents, mode, owner, group]);
  return {
    async observe({ path, download }) {
      const digest = entryOf(installed, path);
      if (digest === undefined) return { differs: "existence", paths: [] };
      return { differs: digest === digestOfResult(download) ? undefined : "content", paths: [] };
    },
    install: ({ path, download }) => update(() => Object.assign(installed, { [path]: digestOfResult(download) })),
    isInstalled: async (path) => Object.hasOwn(installed, path),
    remove: (path) => update(() => delete installed[path]),
    keptDigests: async () => [],
    discard: async () => {},
  };
}

const downloadsBackend: HostBackend<DownloadStore> = {
  real: (stateDir) => new DiskDownloadStore(stateDir),
  simulated: simulatedStore,
};

/** A profile may replace a file that an archive brings, such as its sample configuration. */
function wantedOf(path: string, download: Download, { files, links, downloads }: HostProfileSpec): WantedDownload {
  const isOverridden = (inside: string): boolean =>
    inside !== path && [files, links, downloads].some((entries) => Object.hasOwn(entries, inside));
  return { path, download, isOverridden };
}

/** Collects what one pass finds out besides its steps. */
type Findings = Readonly<{ missing: string[]; watched: string[] }>;

async function planDownload(
  system: BaseSystem,
  goal: Goal,
  wanted: WantedDownload,
  findings: Findings,
): Promise<Step | Blocked | undefined> {
  const store = system.open(downloadsBackend);
  const { path, download } = wanted;
  const declaration = (state: HostProfileSpec): unknown => entryOf(state.downloads, path);
  findings.watched.push(path);
  if (download.state === Presence.ABSENT) {
    if (!(await store.isInstalled(path))) return undefined;
    const step = { action: "remove", target: path, detail: "", apply: () => store.remove(path) };
    return stepWithReactions(system, goal, { step, reactions: download, declaration });
  }

  const { differs, paths } = await store.observe(wanted);
  findings.watched.push(...paths);
  if (differs === undefined) return undefined;
  if (differs === "existence") findings.missing.push(path);

  async function fetch(url: string, to: string): Promise<void> {
    await system.packages.remote?.fetch(url, to, goal.proxyEnvironment, FETCH_TIMEOUT_MS);
  }
  const step = {
    action: download.unpack ? "unpack" : "fetch",
    target: path,
    detail: differs === "attributes" ? "mode or owner" : `from ${hideInUrls(download.url).replace(/\?.*/, "")}`,
    apply: () => store.install(wanted, fetch),
  };
  return stepWithReactions(system, goal, {
    step,
    reactions: differs === "attributes" ? NO_REACTIONS : download,
    declaration,
  });
}

/** While a change is on trial, the host may yet have to go back to the downloads that it had before. */
async function discardSteps(system: BaseSystem, { downloads }: HostProfileSpec): Promise<Step[]> {
  const store = system.open(downloadsBackend);
  const kept = await store.keptDigests();
  if (kept.length === 0) return [];
  const before = Assignment.decode(Buffer.from(system.notes.values.trial?.before ?? "", "base64"));
  const needed = [...Object.values(downloads), ...Object.values(before.state?.downloads ?? {})];
  const unused = kept.filter((digest) => !needed.some(({ sha256 }) => sha256.toLowerCase() === digest));
  return unused.map((digest) => ({
    action: "discard",
    target: digest,
    detail: "",
    quiet: true,
    apply: () => store.discard(digest),
  }));
}

function downloadsDriver(system: BaseSystem): Driver {
  return {
    area: "download",
    async plan(goal): Promise<DriverPlan> {
      const { state } = goal;
      const findings: Findings = { missing: [], watched: [] };
      const plan = await planEach(state.downloads, (path, download) =>
        planDownload(system, goal, wantedOf(path, download, state), findings),
      );
      // A new version may be waiting for its permit, and until then the old one is what a rollback needs.
      const isSettled = plan.steps.length + plan.blocked.length === 0;
      return { ...plan, ...findings, steps: isSettled ? await discardSteps(system, state) : plan.steps };
    },
  };
}

/** A file that was there before comes back from its copy, so its state is left unspecified. */
async function recordDownloads(
  system: BaseSystem & OriginalsSystem,
  declared: Downloads,
  recorded: Downloads,
): Promise<Downloads> {
  const downloads = { ...recorded };
  for (const path of unrecordedKeys(declared, recorded)) {
    const { restart = [], reload = [] } = declared[path] ?? {};
    const type = (await system.open(pathsBackend).observe(path))?.type;
    const wasFile = type === "file" || type === "link";
    if (wasFile) await keepOriginal(system, path, { restart, reload });
    const wasThere = wasFile || (await system.open(downloadsBackend).isInstalled(path));
    downloads[path] = Download.fromPartial(wasThere ? {} : { state: Presence.ABSENT });
  }
  return downloads;
}

export const downloadsArea: HostArea<Downloads, BaseSystem & OriginalsSystem> = {
  pipeline: "software",
  createDrivers: (system) => [downloadsDriver(system)],
  onFailedTrial: "revert",
  baseline: { record: recordDownloads, restore: restoreDeclarable },
  leftovers: (declared) => ({ download: presentKeys(declared) }),
};
