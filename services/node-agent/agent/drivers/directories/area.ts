import { Directory, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { type HostArea, presentKeys, unrecordedKeys } from "../area.js";
import {
  type DeclarationSelector,
  type Driver,
  type DriverPlan,
  missingTargets,
  planEach,
  type Step,
} from "../driver.js";
import { describeAttributes, type PathObservation, type Paths, pathsBackend } from "../files/paths.js";
import type { BaseSystem } from "../host/base-system.js";

type Directories = Record<string, Directory>;

function declarationOf(path: string): DeclarationSelector {
  return (state) => entryOf(state.directories, path);
}

function requireDirectory(observed: PathObservation): void {
  if (observed.type === "link") throw new Error("it is a link; declare the directory that it points to");
  if (observed.type !== "directory") throw new Error("it is not a directory; move it away, or correct the path");
}

async function planRemoval(paths: Paths, path: string, { deleteContents }: Directory): Promise<Step> {
  const isEmpty = await paths.isEmpty(path);
  const apply = (): Promise<void> => paths.removeDirectory(path, deleteContents);
  if (isEmpty || !deleteContents)
    return { action: "remove", target: path, detail: isEmpty ? "" : "once it is empty", apply };
  return { action: "remove", target: path, detail: "with all that is in it", disruption: declarationOf(path), apply };
}

/**
 * A host that is given back keeps the data that has been put into a directory since oakum made that. Whether there is
 * any shows only once oakum's own files are gone, so it is the step that finds out, and adds the path to `withData`.
 */
function planReturn(paths: Paths, path: string, withData: Set<string>): Step | undefined {
  async function apply(): Promise<void> {
    if (await paths.isEmpty(path)) await paths.removeDirectory(path, false);
    else withData.add(path);
  }
  const hasChanged = (): boolean => !withData.has(path);
  return withData.has(path)
    ? undefined
    : { action: "remove", target: path, detail: "if it is empty", hasChanged, apply };
}

async function planDirectory(paths: Paths, path: string, wanted: Directory): Promise<Step | undefined> {
  const observed = await paths.observe(path);
  if (observed) requireDirectory(observed);
  if (wanted.state === Presence.ABSENT) return observed && planRemoval(paths, path, wanted);

  const apply = (): Promise<void> => paths.ensureDirectory(path, wanted);
  if (observed === undefined) return { action: "create", target: path, detail: describeAttributes(wanted), apply };
  const differs = await paths.compare(observed, wanted);
  if (differs.length === 0) return undefined;
  // A directory that is in use may be closed to the program that needs it.
  return {
    action: "change",
    target: path,
    detail: describeAttributes(wanted, differs),
    waves: declarationOf(path),
    apply,
  };
}

function directoriesDriver(paths: Paths): Driver {
  const withData = new Set<string>();
  return {
    area: "directory",
    async plan(goal): Promise<DriverPlan> {
      const { directories } = goal.state;
      if (!goal.returning) withData.clear();
      const plan = await planEach(directories, async (path, wanted) => {
        if (!goal.returning || wanted.state !== Presence.ABSENT) return planDirectory(paths, path, wanted);
        return (await paths.observe(path))?.type === "directory" ? planReturn(paths, path, withData) : undefined;
      });
      return { ...plan, missing: missingTargets(plan, "create"), watched: Object.keys(directories) };
    },
  };
}

async function recordDirectories(
  system: BaseSystem,
  declared: Directories,
  recorded: Directories,
): Promise<Directories> {
  const directories = { ...recorded };
  for (const path of unrecordedKeys(declared, recorded)) {
    const { type, mode, owner, group } = (await system.open(pathsBackend).observe(path)) ?? {};
    if (type === undefined) directories[path] = Directory.fromPartial({ state: Presence.ABSENT });
    if (type === "directory")
      directories[path] = Directory.fromPartial({ state: Presence.PRESENT, mode, owner, group });
  }
  return directories;
}

export const directoriesArea: HostArea<Directories> = {
  pipeline: "software",
  createDrivers: (system) => [directoriesDriver(system.open(pathsBackend))],
  onFailedTrial: "revert",
  baseline: { record: recordDirectories, restore: (_system, declared, recorded) => ({ ...recorded, ...declared }) },
  leftovers: (declared) => ({ directory: presentKeys(declared) }),
};
