import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { GitSource } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { withLock } from "../../../libs/base/file-lock.js";
import { withScratch } from "../../../libs/base/files.js";
import { type Finished, lastLines, type RunOptions, tryRun, tryRunForBytes } from "../../../libs/base/programs.js";
import { refusedHostIn } from "../../../libs/base/ssh.js";
import { backoffMs, sleep } from "../../../libs/base/waiting.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../libs/server/secret-entries.js";
import { remoteEnvironment } from "./remote.js";

export type GitTreeEntry = Readonly<{ path: string; type: "file" | "link" | "submodule"; id: string; size: number }>;

/** A failure that the user can fix. `reason` becomes the reason of the source's Ready condition. */
export class GitError extends Error {
  readonly reason: Reason;

  constructor(reason: Reason, message: string) {
    super(message);
    this.reason = reason;
  }
}

const REMOTE_WITHIN_MS = 300_000;
const MAX_PUSHES = 5;
const PUSH_BACKOFF = { firstMs: 100, maxMs: 2_000 };
/** The entries of a tree that are not plain files, by git's mode. */
const TYPE_OF_MODE: Readonly<Record<string, GitTreeEntry["type"]>> = { "120000": "link", "160000": "submodule" };

export type FilePush = Readonly<{
  branch: string;
  /** The newest commit of the branch, as last fetched. */
  tip: string;
  path: string;
  message: string;
  /** The largest existing file that will be read. */
  maxBytes: number;
}>;

export const clonesFolder = ({ dataDir }: ServiceContext): string => join(dataDir, "git");

/** Makes a pathspec in which characters such as `*` have no special meaning. */
const literal = (path: string): string => (path === "." ? path : `:(literal)${path}`);

/** A bare copy of one source's repository. Nothing is ever checked out, so no link in it can be followed. */
export class Repository {
  readonly #url: string;
  readonly #gitDir: string;
  readonly #options: RunOptions;

  private constructor(url: string, gitDir: string, options: RunOptions) {
    this.#url = url;
    this.#gitDir = gitDir;
    this.#options = options;
  }

  /** Opens the source's clone for the duration of `work`. A lock admits one user at a time, across processes too. */
  static async use<T>(
    context: ServiceContext,
    { metadata, spec }: Whole<GitSource>,
    signal: AbortSignal,
    work: (repository: Repository) => Promise<T>,
  ): Promise<T> {
    const folder = join(clonesFolder(context), metadata.uid);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    return withLock(join(folder, "lock"), signal, () =>
      withScratch(async (cwd) => {
        const env = await remoteEnvironment(spec, cwd, (key) => readSecretEntry(context, metadata.project, key));
        const repository = new Repository(spec.url, join(folder, "clone.git"), {
          cwd,
          env,
          signal,
          timeoutMs: REMOTE_WITHIN_MS,
        });
        // A git process that was killed leaves its lock files behind. No git can be running now, so they are safe to
        // remove.
        for (const name of ["config", "HEAD", "packed-refs", "refs/own", "refs/other"])
          await rm(join(repository.#gitDir, `${name}.lock`), { force: true });
        await repository.#git(["init", "--bare", "--quiet", "--template="]);
        return work(repository);
      }),
    );
  }

  /** Fetches a branch and returns its newest commit. A branch that is only being planned goes in the `other` slot. */
  async fetch(branch: string, slot: "own" | "other" = "own"): Promise<string> {
    const refspec = `+refs/heads/${branch}:refs/${slot}`;
    const { code, stderr } = await this.#try([
      "fetch",
      "--quiet",
      "--no-tags",
      "--no-recurse-submodules",
      "--",
      this.#url,
      refspec,
    ]);
    if (code === 0) return this.#git(["rev-parse", `refs/${slot}`]);
    if (refusedHostIn(stderr))
      throw new GitError(
        "HostKeyChanged",
        `${this.#url} shows a host key that is not in ssh.hostKeys, so nothing was sent; if it has a new one, pin that`,
      );
    if (stderr.includes("couldn't find remote ref"))
      throw new GitError("NoBranch", `${this.#url} has no branch ${branch}; push one`);
    const cause = stderr.includes("could not read Username")
      ? "it wants another token; check https.token"
      : lastLines(stderr, 5);
    throw new GitError("Unreachable", `cannot fetch ${this.#url}: ${cause}`);
  }

  /** Lists everything at or under a path. */
  async list(commit: string, path: string): Promise<GitTreeEntry[]> {
    const listing = await this.#git(["ls-tree", "-r", "-z", "--long", commit, "--", literal(path)]);
    // Each entry is "MODE TYPE ID SIZE", a tab, the path and a NUL. A submodule has "-" for its size.
    const entries = [...listing.matchAll(/(\d+) \w+ (\w+) +(\S+)\t([^\0]*)\0/g)];
    return entries.map(([, mode = "", id = "", size, name = ""]) => ({
      id,
      path: name,
      size: Number(size) || 0,
      type: TYPE_OF_MODE[mode] ?? "file",
    }));
  }

  async read(files: readonly GitTreeEntry[]): Promise<Buffer[]> {
    const input = files.map(({ id }) => `${id}\n`).join("");
    const argv = ["git", `--git-dir=${this.#gitDir}`, "cat-file", "--batch"] as const;
    const { code, stdout, stderr } = await tryRunForBytes(argv, { ...this.#options, input });
    if (code !== 0) throw new Error(`git cat-file: ${lastLines(stderr)}`);

    // For each file, git prints a line of header, the content and a newline.
    let end = -1;
    return files.map(({ size }) => {
      const start = stdout.indexOf("\n", end + 1) + 1;
      end = start + size;
      return stdout.subarray(start, end);
    });
  }

  /** Reads one file. Returns undefined if the commit has no such file. */
  async readText(commit: string, path: string, maxBytes: number): Promise<string | undefined> {
    const [file] = await this.list(commit, path);
    if (file === undefined) return undefined;
    if (file.path !== path || file.type !== "file")
      throw new GitError(
        "InvalidCommit",
        `${path} is a ${file.path === path ? file.type : "folder"}; make it a plain file`,
      );
    if (file.size > maxBytes)
      throw new GitError("InvalidCommit", `${path} is larger than ${maxBytes} bytes; shorten it`);
    return String((await this.read([file]))[0]);
  }

  /** Finds the newest commit that changed any of the paths. If none did, it returns `commit` itself. */
  async lastChange(commit: string, paths: readonly string[], except: string): Promise<string> {
    const pathspecs = [...paths.map(literal), ...(except ? [`:(exclude,literal)${except}`] : [])];
    return (await this.#git(["rev-list", "--max-count=1", "--first-parent", commit, "--", ...pathspecs])) || commit;
  }

  async descendsFrom(commit: string, earlier: string): Promise<boolean> {
    return (await this.#try(["merge-base", "--is-ancestor", earlier, commit])).code === 0;
  }

  /**
   * Commits a change to one file on top of the branch, and tries again if the branch has moved meanwhile. `edit` gets
   * the newest text each time. Returns the new commit, or an empty string if the file needed no change.
   */
  async push(
    { branch, tip, path, message, maxBytes }: FilePush,
    edit: (text: string | undefined) => Promise<string | undefined> | string,
  ): Promise<string> {
    let base = tip;
    for (let attempt = 1; ; attempt++) {
      const oldText = await this.readText(base, path, maxBytes);
      const text = await edit(oldText);
      if (text === undefined || text === oldText) return "";
      const commit = await this.#commitFile(base, path, text, message);

      // If someone has just reset the branch to an older commit, a plain push would succeed and undo that reset.
      // The lease requires the branch to be exactly at `base`, so this push is still only a fast-forward.
      const lease = `--force-with-lease=refs/heads/${branch}:${base}`;
      const refspec = `${commit}:refs/heads/${branch}`;
      const { code, stderr } = await this.#try(["push", "--quiet", lease, "--", this.#url, refspec]);
      if (code === 0) return commit;

      // Servers word their errors differently, so the test for a lost race is whether the branch has moved.
      await sleep(backoffMs(PUSH_BACKOFF, attempt), this.#options.signal);
      const newTip = await this.fetch(branch);
      if (newTip === base)
        throw new GitError("PushRefused", `${this.#url} refuses the push of ${path}: ${lastLines(stderr, 5)}`);
      if (attempt === MAX_PUSHES)
        throw new GitError("BranchBusy", `${branch} has moved during each of ${attempt} pushes of ${path}; try again`);
      base = newTip;
    }
  }

  /** Makes a commit that differs from `parent` in one file, without a working tree. */
  async #commitFile(parent: string, path: string, text: string, message: string): Promise<string> {
    await this.#git(["read-tree", parent]);
    const blob = await this.#git(["hash-object", "-w", "--stdin"], text);
    await this.#git(["update-index", "--add", "--cacheinfo", "100644", blob, path]);
    const tree = await this.#git(["write-tree"]);
    return this.#git(["commit-tree", "--no-gpg-sign", "-p", parent, tree], `${message}\n`);
  }

  #try(args: readonly string[], more: RunOptions = {}): Promise<Finished> {
    return tryRun(["git", `--git-dir=${this.#gitDir}`, ...args], { ...this.#options, ...more });
  }

  async #git(args: readonly string[], input?: string): Promise<string> {
    const { code, stdout, stderr } = await this.#try(args, { input });
    if (code !== 0) throw new Error(`git ${args[0]}: ${lastLines(stderr)}`);
    return stdout.replace(/\n$/, "");
  }
}
