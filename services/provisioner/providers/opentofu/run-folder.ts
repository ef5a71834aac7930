import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type FileHandle, mkdir, open, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { tryLock } from "../../../../libs/base/file-lock.js";
import { namesIn, readJson, readText, replaceFile, unlessMissing } from "../../../../libs/base/files.js";
import { packageFile } from "../../../../libs/base/package-files.js";
import { type ModuleFiles, STATE_FILE, writeModule } from "./module-files.js";
import type { Variables } from "./module-interface.js";
import { type Output, parseObject, parseOutput } from "./output.js";
import { openTofuFolder, type Tofu } from "./tofu.js";

/** What the keeper is to run. It deletes `secretFile` afterwards, and writes how tofu has ended to `exitFile`. */
export type KeeperOrder = Readonly<{
  program: string;
  args: readonly string[];
  interruptAtMs: number;
  graceMs: number;
  exitFile: string;
  secretFile: string;
}>;

/** Says whose run a folder holds, so that any provisioner with this data folder can store its result. */
export type RunLabel = Readonly<{ project: string; name: string; program: string }>;

export type Command = Readonly<{ name: "plan" | "apply"; flags: readonly string[]; variables: Variables }>;

/** `ending` is the exit code, or the signal that killed tofu. It is undefined if the keeper has not recorded one. */
export type CommandResult = Readonly<{ output: Output; ending: string | undefined }>;

/** The path of the saved plan, as seen from the module's folder. */
export const PLAN_FILE = "../plan";
/** How long an interrupted tofu has to finish its calls, before it is killed. */
export const INTERRUPT_GRACE_MS = 60_000;

const KEEPER = packageFile("dist/services/provisioner/providers/opentofu/keeper.js");
const LABEL_FILE = "label.json";

/**
 * The working folder of one run. It is locked for as long as any process of the run lives, and it is removed only when
 * its result is in the store.
 */
export class RunFolder {
  readonly id: string;
  readonly path: string;
  #lock: FileHandle | undefined;

  constructor(dataDir: string, id: string = randomUUID()) {
    this.id = id;
    this.path = join(openTofuFolder(dataDir), "runs", id);
  }

  static async list(dataDir: string): Promise<RunFolder[]> {
    const ids = await namesIn(join(openTofuFolder(dataDir), "runs"));
    return ids.map((id) => new RunFolder(dataDir, id));
  }

  /** Makes the folder and locks it. */
  async create(files: ModuleFiles, encryptedState: Buffer): Promise<void> {
    await mkdir(this.path, { recursive: true, mode: 0o700 });
    if ((await this.lock()) !== "locked") throw new Error(`cannot lock ${this.path}`);
    await writeModule(files, join(this.path, "module"));
    await writeFile(join(this.path, STATE_FILE), encryptedState, { mode: 0o600 });
  }

  async lock(): Promise<"locked" | "busy" | "missing"> {
    const attempt = await unlessMissing(tryLock(join(this.path, "lock")).then((lock) => ({ lock })));
    if (attempt === undefined) return "missing";
    this.#lock = attempt.lock;
    return attempt.lock ? "locked" : "busy";
  }

  async unlock(): Promise<void> {
    await this.#lock?.close();
    this.#lock = undefined;
  }

  remove(): Promise<void> {
    return rm(this.path, { recursive: true, force: true });
  }

  /** Resolves to how long ago a file was last added to the folder. */
  async idleForMs(): Promise<number> {
    const stats = await unlessMissing(stat(this.path));
    return stats ? Date.now() - stats.mtimeMs : 0;
  }

  /** The log is made first, because writing the label syncs the folder, and a missing log means that nothing ran. */
  async writeLabel(label: RunLabel): Promise<void> {
    await writeFile(join(this.path, "apply.log"), "", { mode: 0o600 });
    await replaceFile(join(this.path, LABEL_FILE), JSON.stringify(label));
  }

  readLabel(): Promise<RunLabel | undefined> {
    return readJson<RunLabel>(join(this.path, LABEL_FILE));
  }

  /** Resolves to undefined unless the file is whole. tofu writes it in place, so a kill can cut it short. */
  async readState(): Promise<Buffer | undefined> {
    const content = await unlessMissing(readFile(join(this.path, STATE_FILE)));
    return content && parseObject(content.toString()) ? content : undefined;
  }

  async readResult(name: Command["name"]): Promise<CommandResult> {
    const ending = await readText(join(this.path, `${name}.exit`));
    return { ending, output: parseOutput((await readText(join(this.path, `${name}.log`))) ?? "") };
  }

  /** Runs a command under a keeper. It is interrupted when the signal aborts, and in any case at `interruptAtMs`. */
  async execute(tofu: Tofu, command: Command, interruptAtMs: number, signal: AbortSignal): Promise<CommandResult> {
    const { name, flags, variables } = command;
    const secretFile = join(this.path, "variables.tfvars.json");
    await writeFile(secretFile, JSON.stringify(variables), { mode: 0o600 });
    const order: KeeperOrder = {
      program: tofu.program,
      args: [name, "-json", `-var-file=${secretFile}`, ...flags],
      interruptAtMs,
      graceMs: INTERRUPT_GRACE_MS,
      exitFile: join(this.path, `${name}.exit`),
      secretFile,
    };

    // tofu logs each resource before it makes it. Each write is synced, so that this record survives a power loss.
    const log = await open(join(this.path, `${name}.log`), "as", 0o600);
    const keeper = spawn(process.execPath, [KEEPER, JSON.stringify(order)], {
      cwd: join(this.path, "module"),
      env: tofu.environment,
      detached: true,
      stdio: ["pipe", log.fd, log.fd, this.#lock?.fd],
    });
    const interrupt = (): unknown => keeper.stdin?.write("interrupt");
    // The keeper may have exited by the time that it is asked.
    keeper.stdin?.on("error", () => undefined);
    signal.addEventListener("abort", interrupt);
    if (signal.aborted) interrupt();
    try {
      await once(keeper, "exit");
    } finally {
      signal.removeEventListener("abort", interrupt);
      await log.close();
    }
    return this.readResult(name);
  }
}
