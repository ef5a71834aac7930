import { Directory, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { type HostArea, presentKeys, unrecordedKeys } from "../area.js";
import {
  type DeclarationSelector,
  type Driver,
  type DriverPlan,
  type Goal,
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

async function planRemoval(
  paths: Paths,
  path: string,
  { deleteContents }: Directory,
  goal: Goal,
): Promise<Step | undefined> {
  const isEmpty = await paths.isEmpty(path);
  // A host that is given back keeps the data that has been put into a directory since oakum made that.
  if (goal.returning && !isEmpty) return undefined;
  const apply = (): Promise<void> => paths.removeDirectory(path, deleteContents);
  if (isEmpty || !deleteContents)
    return { action: "remove", target: path, detail: isEmpty ? "" : "once it is empty", apply };
  return { action: "remove", target: path, detail: "with all that is in it", disruption: declarationOf(path), apply };
}

async function planDirectory(paths: Paths, path: string, wanted: Directory, goal: Goal): Promise<Step | undefined> {
  const observed = await paths.observe(path);
  if (observed) requireDirectory(observed);
  if (wanted.state === Presence.ABSENT) return observed && planRemoval(paths, path, wanted, goal);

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
  return {
    area: "directory",
    async plan(goal): Promise<DriverPlan> {
      const { directories } = goal.state;
      const plan = await planEach(directories, (path, wanted) => planDirectory(paths, path, wanted, goal));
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
