import { type File, type HostProfileSpec, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { groupBy, sortedEntries } from "../../../../../libs/base/order.js";
import { hasOnlyAttributes } from "../../../../../libs/model/profile/entries.js";
import { NEW_FILE_MODE } from "../../../../../libs/model/profile/file-mode.js";
import { type Blocked, type Driver, type DriverPlan, type Goal, type Step, sharedAction } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import { type FileStore, NOT_A_FILE, type WantedFile } from "../host/file-store.js";
import {
  describeWithReactions,
  impossibleReactions,
  NO_REACTIONS,
  type Reactions,
  riskOf,
  runningUnitsAmong,
  withReactions,
} from "../services/reactions.js";
import { diffOfFile } from "./diffs.js";
import { checkOf, isCheckedAsDraft, isCheckedInPlace, runFileCheck } from "./file-checks.js";

/** A declared file that is not as it should be. */
type FileDifference = Readonly<{
  path: string;
  file: File;
  /** This is undefined for a file that should be absent. */
  wanted: WantedFile | undefined;
  summary: string;
  /** What differs. Only a change of the text is followed by restarts and reloads. */
  extent: "existence" | "text" | "attributes";
}>;

type FileDriverSystem = Pick<BaseSystem, "files" | "services" | "packages" | "notes">;

function wantedFileOf({ state, content = "", base64, owner, group, mode }: File): WantedFile | undefined {
  if (state === Presence.ABSENT) return undefined;
  return {
    content: base64 === undefined ? content : Buffer.from(base64, "base64"),
    owner,
    group,
    mode: Number.parseInt(mode || NEW_FILE_MODE, 8),
    keepsMode: mode === "",
  };
}

function reactionsOf({ file, extent }: FileDifference): Reactions {
  return extent === "attributes" ? NO_REACTIONS : file;
}

async function findDifference(store: FileStore, path: string, file: File): Promise<FileDifference | undefined> {
  const wanted = wantedFileOf(file);
  const observed = await store.observe(path, wanted);
  if (observed.type === "other") throw new Error(NOT_A_FILE);

  const difference: FileDifference = { path, file, wanted, summary: "", extent: "text" };
  if (wanted === undefined) return observed.type === "missing" ? undefined : difference;
  if (observed.type === "link") return { ...difference, summary: "in place of a link" };
  if (observed.type !== "file")
    return { ...difference, summary: `new, mode ${file.mode || NEW_FILE_MODE}`, extent: "existence" };
  if (observed.differs.length === 0) return undefined;

  const extent = observed.differs.includes("content") ? "text" : "attributes";
  return { ...difference, summary: observed.differs.join(", "), extent };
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
  const all = group.map(reactionsOf);
  const reactions = { restart: all.flatMap(({ restart }) => restart), reload: all.flatMap(({ reload }) => reload) };

  const writeAllAndCheck = async (): Promise<void> => {
    for (const difference of group) await writeOrRemove(store, difference);
    await runFileCheck(store, [first.file, ...others.map(({ file }) => file)], first.path);
  };
  await withReactions(notes, reactions, () =>
    isCheckedInPlace(first.file) ? store.withUndo(paths, writeAllAndCheck) : writeOrRemove(store, first),
  );

  await notes.remove("pendingChecks", paths);
  if (paths.some((path) => path.includes("/systemd/system/"))) await services.reload();
}

async function changeSteps(
  system: FileDriverSystem,
  differences: readonly FileDifference[],
  goal: Goal,
): Promise<Step[]> {
  const runningUnits = await runningUnitsAmong(system, differences.map(reactionsOf));
  const groups = groupBy(differences, ({ path, file }) =>
    isCheckedInPlace(file) ? JSON.stringify(checkOf(file)) : path,
  );

  return [...groups.values()].flatMap((group) => {
    const apply = sharedAction((allowed) => {
      const allowedFiles = group.filter(({ path }) => allowed.some(({ target }) => target === path));
      return applyGroup(system, allowedFiles);
    });
    return group.map((difference): Step => {
      const { path, file, wanted, summary, extent } = difference;
      const reactions = reactionsOf(difference);
      return {
        action: wanted ? "write" : "remove",
        target: path,
        detail: describeWithReactions(summary, reactions),
        ...riskOf(reactions, runningUnits, (state) => entryOf(state.files, path), goal),
        diff: wanted && extent !== "attributes" ? () => diffOfFile(system, path, file, wanted) : undefined,
        apply,
      };
    });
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
  const withText = sortedEntries(files).filter(([, file]) => !hasOnlyAttributes(file));
  const found = await Promise.all(
    withText.map(([path, file]) =>
      findDifference(store, path, file).catch((error: unknown) => {
        blocked.push({ target: path, message: messageOf(error) });
        return undefined;
      }),
    ),
  );
  return { differences: found.filter((difference) => difference !== undefined), blocked };
}

/** Writes and removes whole files. The restarts and reloads that this calls for are noted for other drivers. */
export function filesDriver(system: FileDriverSystem): Driver {
  return {
    area: "file",
    async plan(goal): Promise<DriverPlan> {
      const { files } = goal.state;
      const { differences, blocked } = await observeFiles(system.files, files);

      const toWrite = differences.filter(({ wanted }) => wanted !== undefined);
      const impossible = await impossibleReactions(
        system,
        goal,
        new Map(toWrite.map((each) => [each.path, reactionsOf(each)])),
      );
      const possible = differences.filter(({ path }) => !impossible.some(({ target }) => target === path));
      const steps = await changeSteps(system, possible, goal);

      const toRecheck = system.notes.values.pendingChecks.filter(
        (path) => !steps.some(({ target }) => target === path),
      );
      return {
        steps: [...steps, ...toRecheck.map((path) => recheckStep(system, path, entryOf(files, path)))],
        blocked: [...blocked, ...impossible].sort((a, b) => (a.target < b.target ? -1 : 1)),
        missing: differences.filter(({ extent }) => extent === "existence").map(({ path }) => path),
        watched: Object.keys(files),
      };
    },
  };
}
