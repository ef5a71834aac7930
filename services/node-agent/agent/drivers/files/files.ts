import { type File, type HostProfileSpec, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { groupBy, sortedEntries } from "../../../../../libs/base/order.js";
import { NEW_FILE_MODE } from "../../../../../libs/model/profile/file-mode.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import {
  type Blocked,
  type DeclarationSelector,
  type Driver,
  type DriverPlan,
  type Goal,
  type Step,
  sharedAction,
} from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import { type FileStore, NOT_A_FILE, type WantedFile } from "../host/file-store.js";
import { hasChecks } from "../probes/probes.js";
import { unitsInUse } from "../services/units.js";
import { unknownRestarts } from "../services/unknown-units.js";
import { checkOf, isCheckedAsDraft, isCheckedInPlace, runFileCheck } from "./file-checks.js";

/** A declared file that is not as it should be. */
type FileDifference = Readonly<{
  path: string;
  file: File;
  /** This is undefined for a file that should be absent. */
  wanted: WantedFile | undefined;
  summary: string;
  /** The units to restart. It is empty unless the text changes. */
  restarts: string[];
}>;

type FileDriverSystem = Pick<BaseSystem, "files" | "services" | "packages" | "notes">;

function wantedFileOf({ state, content = "", owner, group, mode }: File): WantedFile | undefined {
  if (state === Presence.ABSENT) return undefined;
  return { content, owner, group, mode: Number.parseInt(mode || NEW_FILE_MODE, 8), keepsMode: mode === "" };
}

async function findDifference(store: FileStore, path: string, file: File): Promise<FileDifference | undefined> {
  const wanted = wantedFileOf(file);
  const observed = await store.observe(path, wanted);
  if (observed.type === "other") throw new Error(NOT_A_FILE);

  const difference = { path, file, wanted, summary: "", restarts: file.restart };
  if (wanted === undefined) return observed.type === "missing" ? undefined : difference;
  if (observed.type === "link") return { ...difference, summary: "in place of a link" };
  if (observed.type !== "file") return { ...difference, summary: `new, mode ${file.mode || NEW_FILE_MODE}` };
  if (observed.differs.length === 0) return undefined;

  const restarts = observed.differs.includes("content") ? file.restart : [];
  return { ...difference, summary: observed.differs.join(", "), restarts };
}

function writeOrRemove(store: FileStore, { path, file, wanted }: FileDifference): Promise<void> {
  if (wanted === undefined) return store.remove(path);
  if (!isCheckedAsDraft(file)) return store.write(path, wanted);
  return store.write(path, wanted, (draftPath) => runFileCheck(store, [file], path, draftPath));
}

/** Files that one program checks in place may depend on each other, so they go in together or not at all. */
async function applyGroup(
  { files: store, notes, services }: FileDriverSystem,
  group: readonly FileDifference[],
): Promise<void> {
  const [first, ...others] = group;
  if (first === undefined) return;
  const paths = group.map(({ path }) => path);
  const restarts = group.flatMap((difference) => difference.restarts);

  const writeAllAndCheck = async (): Promise<void> => {
    for (const difference of group) await writeOrRemove(store, difference);
    await runFileCheck(store, [first.file, ...others.map(({ file }) => file)], first.path);
  };
  await notes.addBefore("pendingRestarts", restarts, () =>
    isCheckedInPlace(first.file) ? store.withUndo(paths, writeAllAndCheck) : writeOrRemove(store, first),
  );

  await notes.remove("pendingChecks", paths);
  if (paths.some((path) => path.includes("/systemd/system/"))) await services.reload();
}

function describeDifference({ summary, restarts }: FileDifference): string {
  const restart = restarts.length > 0 ? `then restart ${restarts.join(", ")}` : "";
  return [summary, restart].filter(Boolean).join("; ");
}

/** Says which permit a file's change needs, from the running units that it restarts. */
function riskOf(
  { path, restarts }: FileDifference,
  runningUnits: readonly string[],
  goal: Goal,
): Pick<Step, "disruption" | "waves"> {
  const declaration: DeclarationSelector = (state) => entryOf(state.files, path);
  const interrupted = restarts.filter((unit) => runningUnits.includes(unit));
  if (interrupted.some(isNodeCritical)) return { disruption: "each-time" };
  if (interrupted.length > 0) return { disruption: declaration };
  // A program may read the file without being restarted, so the change goes out in waves wherever harm could be seen.
  return hasChecks(goal) ? { waves: declaration } : {};
}

async function changeSteps(
  system: FileDriverSystem,
  differences: readonly FileDifference[],
  goal: Goal,
): Promise<Step[]> {
  const units = [...new Set(differences.flatMap(({ restarts }) => restarts))];
  const runningUnits = await unitsInUse(system, units);
  const groups = groupBy(differences, ({ path, file }) =>
    isCheckedInPlace(file) ? JSON.stringify(checkOf(file)) : path,
  );

  return [...groups.values()].flatMap((group) => {
    const apply = sharedAction((allowed) => {
      const allowedFiles = group.filter(({ path }) => allowed.some(({ target }) => target === path));
      return applyGroup(system, allowedFiles);
    });
    return group.map((difference) => ({
      action: difference.wanted ? "write" : "remove",
      target: difference.path,
      detail: describeDifference(difference),
      ...riskOf(difference, runningUnits, goal),
      apply,
    }));
  });
}

/** A new version of a program may refuse a text that the old one accepted. */
function recheckStep({ files: store, notes }: FileDriverSystem, path: string, file: File | undefined): Step {
  async function apply(): Promise<void> {
    if (file && checkOf(file).length > 0 && file.state !== Presence.ABSENT) await runFileCheck(store, [file], path);
    await notes.remove("pendingChecks", [path]);
  }
  return { action: "check", target: path, detail: "a package's version has changed", quiet: true, apply };
}

async function observeFiles(
  store: FileStore,
  files: HostProfileSpec["files"],
): Promise<{ differences: FileDifference[]; blocked: Blocked[] }> {
  const blocked: Blocked[] = [];
  const found = await Promise.all(
    sortedEntries(files).map(([path, file]) =>
      findDifference(store, path, file).catch((error: unknown) => {
        blocked.push({ target: path, message: messageOf(error) });
        return undefined;
      }),
    ),
  );
  return { differences: found.filter((difference) => difference !== undefined), blocked };
}

/** Writes and removes the declared files. The restarts that this calls for are noted for the services driver. */
export function filesDriver(system: FileDriverSystem): Driver {
  return {
    area: "file",
    async plan(goal): Promise<DriverPlan> {
      const { files } = goal.state;
      const { differences, blocked } = await observeFiles(system.files, files);

      // A file that restarts an unknown unit is not written. Afterwards it would no longer differ, so correcting the
      // unit's name would restart nothing.
      const toWrite = differences.filter(({ wanted }) => wanted !== undefined);
      const misnamed = await unknownRestarts(
        system,
        goal,
        new Map(toWrite.map(({ path, restarts }) => [path, restarts])),
      );
      const possible = differences.filter(({ path }) => !misnamed.some(({ target }) => target === path));

      const steps = await changeSteps(system, possible, goal);
      const toRecheck = system.notes.values.pendingChecks.filter(
        (path) => !steps.some(({ target }) => target === path),
      );
      return {
        steps: [...steps, ...toRecheck.map((path) => recheckStep(system, path, entryOf(files, path)))],
        blocked: [...blocked, ...misnamed].sort((a, b) => (a.target < b.target ? -1 : 1)),
        watched: Object.keys(files),
      };
    },
  };
}
