// Manages blocks and lines, by giving the files driver the whole text that each edited file should have.
import { isUtf8 } from "node:buffer";
import { deepEqual } from "fast-equals";
import { File, type HostProfileSpec, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { hasOnlyAttributes, isEditedFile } from "../../../../../libs/model/profile/entries.js";
import { applyEdits } from "../../../../../libs/model/profile/file-edits.js";
import { type Blocked, type Driver, type DriverPlan, type Step, WaitError } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import { NOT_A_FILE } from "../host/file-store.js";
import type { NoteValues } from "../host/notes.js";
import { withEntry } from "../with-entry.js";

type EditSystem = Pick<BaseSystem, "files" | "notes">;

/** `before` is undefined if there is no file yet. `whole` is undefined if there is nothing to write. */
type EditedFile = Readonly<{ path: string; file: File; before: Buffer | undefined; whole: File | undefined }>;

export const NO_SUCH_FILE = "there is no such file; correct the path, or declare what makes the file";

/** Lists the files with declared blocks or lines, and those from which blocks that are no longer declared have to go. */
function filesToEdit({ files }: HostProfileSpec, { filesWithBlocks = {} }: Readonly<NoteValues>): [string, File][] {
  const formerly = Object.entries(filesWithBlocks).flatMap(([path, reactions]): [string, File][] => {
    const file = entryOf(files, path);
    if (file && !hasOnlyAttributes(file)) return [];
    return [[path, File.fromPartial({ ...file, ...reactions, state: Presence.PRESENT })]];
  });
  return [...Object.entries(files).filter(([, file]) => isEditedFile(file)), ...formerly];
}

function withWholeText(file: File, before: Buffer): File {
  if (isUtf8(before)) return { ...file, content: applyEdits(before.toString(), file) };

  // Latin-1 gives each byte a character, so an old file's other lines keep their bytes whatever their encoding is.
  const inLatin1 = <Edit extends { content?: string | undefined }>(edits: Record<string, Edit>): Record<string, Edit> =>
    Object.fromEntries(
      Object.entries(edits).map(([name, edit]) => [
        name,
        { ...edit, content: edit.content && Buffer.from(edit.content).toString("latin1") },
      ]),
    );
  const edited = applyEdits(before.toString("latin1"), { blocks: inLatin1(file.blocks), lines: inLatin1(file.lines) });
  return { ...file, base64: Buffer.from(edited, "latin1").toString("base64") };
}

async function readForEdit({ files }: EditSystem, path: string, file: File): Promise<EditedFile> {
  const { type } = await files.observe(path);
  if (type === "link" && isEditedFile(file)) throw new Error("it is a link; declare the file that it points to");
  if (type === "other" && isEditedFile(file)) throw new Error(NOT_A_FILE);

  const before = (await files.inspect(path))?.bytes;
  if (before?.includes(0)) throw new Error("it is not text, so it cannot have blocks or lines");
  const hasBlocks = Object.keys(file.blocks).length > 0;
  const isNeeded = type === "file" || (before !== undefined && isEditedFile(file)) || hasBlocks;
  return { path, file, before, whole: isNeeded ? withWholeText(file, before ?? Buffer.alloc(0)) : undefined };
}

/** A line is meant for a file that exists, so a missing one is more likely a mistake than a file to make. */
function stepForMissingFile({ path, file, whole }: EditedFile): Step[] {
  const addsLine = Object.values(file.lines).some(({ state }) => state !== Presence.ABSENT);
  if (whole !== undefined || !addsLine) return [];
  const apply = (): Promise<void> => Promise.reject(new Error(NO_SUCH_FILE));
  return [{ action: "edit", target: path, detail: "once the file exists", apply }];
}

/** Keeps a note of each file that has blocks. It is made before they are written, and dropped once they are gone. */
function noteSteps({ notes }: EditSystem, edited: readonly EditedFile[], unfinished: readonly string[]): Step[] {
  const { filesWithBlocks = {} } = notes.values;
  const paths = new Set([...Object.keys(filesWithBlocks), ...edited.map(({ path }) => path)]);
  return [...paths].flatMap((path) => {
    const {
      blocks = {},
      restart = [],
      reload = [],
      check = [],
    } = edited.find((each) => each.path === path)?.file ?? {};
    const note = Object.keys(blocks).length > 0 ? { restart, reload, check } : undefined;
    if (deepEqual(note, entryOf(filesWithBlocks, path)) || (note === undefined && unfinished.includes(path))) return [];
    const apply = (): Promise<void> =>
      notes.change((values) => ({ filesWithBlocks: withEntry(values.filesWithBlocks, path, note) }));
    return { action: "note", target: path, detail: "", quiet: true, apply };
  });
}

/** What another program has written since the plan would otherwise be lost. */
async function requireUnchanged({ files }: EditSystem, { path, before, whole }: EditedFile): Promise<void> {
  const now = (await files.inspect(path))?.bytes;
  // Files that share a check are written together, so the later steps of such a group find their text in place.
  const isWritten = now?.toString() === whole?.content;
  if (!isWritten && !deepEqual(now, before)) throw new WaitError("another program is changing it");
}

function asEdit(system: EditSystem, step: Step, edit: EditedFile): Step {
  const { file } = edit;
  const names = [...Object.keys(file.blocks), ...Object.keys(file.lines)].sort().join(", ");
  const summary = names === "" ? "its blocks are no longer declared" : names;
  async function apply(allowed: readonly Step[]): Promise<void> {
    await requireUnchanged(system, edit);
    await step.apply(allowed);
  }
  return { ...step, action: "edit", detail: step.detail.replace(/^content/, summary), apply };
}

export function withEdits(driver: Driver, system: EditSystem): Driver {
  return {
    area: driver.area,
    async plan(goal): Promise<DriverPlan> {
      const files = { ...goal.state.files };
      const edited: EditedFile[] = [];
      const unreadable: Blocked[] = [];
      for (const [path, file] of filesToEdit(goal.state, system.notes.values)) {
        delete files[path];
        try {
          edited.push(await readForEdit(system, path, file));
        } catch (error) {
          unreadable.push({ target: path, message: messageOf(error) });
        }
      }
      for (const { path, whole } of edited) if (whole) files[path] = whole;
      const plan = await driver.plan({ ...goal, state: { ...goal.state, files } });

      const steps = plan.steps.map((step) => {
        const edit = edited.find(({ path }) => path === step.target);
        return edit && !step.quiet ? asEdit(system, step, edit) : step;
      });

      const blocked = [...(plan.blocked ?? []), ...unreadable];
      const unfinished = [...plan.steps, ...blocked].map(({ target }) => target);
      return {
        ...plan,
        steps: [...noteSteps(system, edited, unfinished), ...steps, ...edited.flatMap(stepForMissingFile)],
        blocked,
        watched: Object.keys({ ...goal.state.files, ...files }),
      };
    },
  };
}
