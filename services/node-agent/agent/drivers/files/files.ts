import { type File, type HostProfileSpec, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { groupBy, sortedEntries } from "../../../../../libs/base/order.js";
import { MissingProgramError } from "../../../../../libs/base/programs.js";
import { NEW_FILE_MODE } from "../../../../../libs/model/profile/file-mode.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import { describeCommand, isPrivate } from "../discretion.js";
import { type Blocked, type Driver, type DriverPlan, type Goal, type Step, sharedAction } from "../driver.js";
import type { FileStore, WantedFile } from "../host/file-store.js";
import type { Notes } from "../host/notes.js";
import type { PackageManager } from "../host/package-manager.js";
import type { ServiceManager } from "../host/service-manager.js";
import { hasChecks } from "../probes/probes.js";
import { unitsInUse } from "../services/units.js";
import { unknownRestarts } from "../services/unknown-units.js";

const DRAFT = "{}";
const CHECKS_BY_UNIT: Readonly<Record<string, string[]>> = {
  nginx: ["nginx", "-t"],
  ssh: ["sshd", "-t"],
  sshd: ["sshd", "-t"],
};

export function checkOf({ check, restart }: File): string[] {
  return check.length > 0 ? check : (restart.map((unit) => entryOf(CHECKS_BY_UNIT, unit)).find(Boolean) ?? []);
}

/** `wanted` is undefined for a file that should be absent. `restarts` is empty unless the text changes. */
type Difference = Readonly<{
  path: string;
  file: File;
  wanted?: WantedFile | undefined;
  what: string;
  restarts: string[];
}>;

type FileSystem = Readonly<{ files: FileStore; services: ServiceManager; packages: PackageManager; notes: Notes }>;

export function filesDriver(system: FileSystem): Driver {
  const { files: store, services, notes } = system;

  async function differenceOf(path: string, file: File): Promise<Difference | undefined> {
    const { content = "", owner, group } = file;
    const mode = file.mode || NEW_FILE_MODE;
    const present = { content, owner, group, mode: Number.parseInt(mode, 8), keepsMode: file.mode === "" };
    const wanted = file.state === Presence.ABSENT ? undefined : present;
    const seen = await store.observe(path, wanted);
    if (seen.type === "other") throw new Error("it is a folder or a device, which oakum never replaces; move it away");
    if (wanted === undefined)
      return seen.type === "missing" ? undefined : { path, file, what: "", restarts: file.restart };
    if (seen.type !== "file") {
      const what = seen.type === "link" ? "in place of a link" : `new, mode ${mode}`;
      return { path, file, wanted, what, restarts: file.restart };
    }
    const restarts = seen.differs.includes("content") ? file.restart : [];
    return seen.differs.length > 0 ? { path, file, wanted, what: seen.differs.join(", "), restarts } : undefined;
  }

  async function check(files: readonly [File, ...File[]], path: string, draftPath = path): Promise<void> {
    const argv = checkOf(files[0]);
    try {
      await store.check(argv.map((word) => word.split(DRAFT).join(draftPath)));
    } catch (error) {
      // sshd looks for this folder only once the text has passed, and its unit makes the folder when it starts.
      const excused =
        error instanceof MissingProgramError || /^Missing privilege separation directory/.test(messageOf(error));
      if (excused && files[0].check.length === 0) return;
      // A program quotes the line that it stumbles over.
      const isWithheld = files.some(isPrivate) && !(error instanceof MissingProgramError);
      const nature = files.some(({ secret }) => secret) ? "a Secret" : "private";
      const words = isWithheld ? `its words are left out, as the text is ${nature}` : messageOf(error);
      throw new Error(`\`${describeCommand(argv)}\` refuses it: ${words.split(draftPath).join(path)}`);
    }
  }

  const checksDraft = (file: File): boolean => checkOf(file).some((word) => word.includes(DRAFT));

  function put({ path, file, wanted }: Difference): Promise<void> {
    if (wanted === undefined) return store.remove(path);
    return store.write(path, wanted, checksDraft(file) ? (draftPath) => check([file], path, draftPath) : undefined);
  }

  /** Files that one program checks in place may depend on each other, so they go in together or not at all. */
  function applyGroup(group: readonly Difference[]): Step["apply"] {
    return sharedAction(async (going) => {
      const [first, ...others] = group.filter(({ path }) => going.some(({ target }) => target === path));
      if (first === undefined) return;
      const all = [first, ...others];
      const paths = all.map(({ path }) => path);
      const putAndCheck = async (): Promise<void> => {
        for (const difference of all) await put(difference);
        await check([first.file, ...others.map(({ file }) => file)], first.path);
      };
      const inPlace = checkOf(first.file).length > 0 && !checksDraft(first.file);
      await notes.addBefore(
        "pendingRestarts",
        all.flatMap(({ restarts }) => restarts),
        () => (inPlace ? store.withUndo(paths, putAndCheck) : put(first)),
      );
      await notes.remove("pendingChecks", paths);
      if (paths.some((path) => path.includes("/systemd/system/"))) await services.reload();
    });
  }

  async function changeSteps(differences: readonly Difference[], goal: Goal): Promise<Step[]> {
    const units = [...new Set(differences.flatMap(({ restarts }) => restarts))];
    const running = await unitsInUse(system, units);
    const groups = groupBy(differences, ({ path, file }) =>
      checkOf(file).length === 0 || checksDraft(file) ? path : JSON.stringify(checkOf(file)),
    );
    return [...groups.values()].flatMap((group) => {
      const apply = applyGroup(group);
      return group.map(({ path, wanted, what, restarts }): Step => {
        const disturbed = restarts.filter((unit) => running.includes(unit));
        const declaration = (state: HostProfileSpec): unknown => entryOf(state.files, path);
        const disruption = disturbed.some(isNodeCritical)
          ? "each-time"
          : disturbed.length > 0
            ? declaration
            : undefined;
        return {
          action: wanted ? "write" : "remove",
          target: path,
          detail: [what, restarts.length > 0 ? `then restart ${restarts.join(", ")}` : ""].filter(Boolean).join("; "),
          disruption,
          // A program may read the file without being restarted, so it is tried out wherever harm could be seen.
          waves: disruption === undefined && hasChecks(goal) ? declaration : undefined,
          apply,
        };
      });
    });
  }

  /** A new version of a program may refuse the text that the old one took. */
  function recheck(path: string, file: File | undefined): Step {
    const apply = async (): Promise<void> => {
      if (file && checkOf(file).length > 0 && file.state !== Presence.ABSENT) await check([file], path);
      await notes.remove("pendingChecks", [path]);
    };
    return { action: "check", target: path, detail: "a package's version has changed", quiet: true, apply };
  }

  return {
    area: "file",
    async plan(goal): Promise<DriverPlan> {
      const { state } = goal;
      const blocked: Blocked[] = [];
      const found = await Promise.all(
        sortedEntries(state.files).map(([path, file]) =>
          differenceOf(path, file).catch(
            (error: unknown) => void blocked.push({ target: path, message: messageOf(error) }),
          ),
        ),
      );
      const differences = found.filter((difference) => difference !== undefined);
      // Once written, the file would not differ, and correcting the unit's name would restart nothing.
      const written = differences.filter(({ wanted }) => wanted !== undefined);
      const unknown = await unknownRestarts(
        system,
        goal,
        new Map(written.map(({ path, restarts }) => [path, restarts])),
      );
      blocked.push(...unknown);
      const possible = differences.filter(({ path }) => !unknown.some(({ target }) => target === path));
      const steps = await changeSteps(possible, goal);
      const unchanged = notes.values.pendingChecks.filter((path) => !steps.some(({ target }) => target === path));
      steps.push(...unchanged.map((path) => recheck(path, entryOf(state.files, path))));
      return {
        steps,
        blocked: blocked.sort((a, b) => (a.target < b.target ? -1 : 1)),
        watched: Object.keys(state.files),
      };
    },
  };
}
