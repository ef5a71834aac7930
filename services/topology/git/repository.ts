import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { GitSource } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { withLock } from "../../../libs/base/file-lock.js";
import { withScratch } from "../../../libs/base/files.js";
import { type Finished, lastLines, type RunOptions, tryRun } from "../../../libs/base/programs.js";
import { refusedHostIn } from "../../../libs/base/ssh.js";
import { backoffMs, sleep } from "../../../libs/base/waiting.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../libs/server/secret-entries.js";
import { remoteEnvironment } from "./remote.js";

export type TreeEntry = Readonly<{ path: string; type: "file" | "link" | "submodule"; id: string; size: number }>;

/** `reason` is that of the source's condition. */
export class GitError extends Error {
  readonly reason: Reason;

  constructor(reason: Reason, message: string) {
    super(message);
    this.reason = reason;
  }
}

const REMOTE_WITHIN_MS = 300_000;
const MAX_PUSHES = 5;

export const clonesFolder = ({ dataDir }: ServiceContext): string => join(dataDir, "git");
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

  /** One user at a time, also among processes. */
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
        // A git that was killed leaves these, and none can run now.
        for (const name of ["config", "HEAD", "packed-refs", "refs/own", "refs/other"])
          await rm(join(repository.#gitDir, `${name}.lock`), { force: true });
        await repository.#git(["init", "--bare", "--quiet", "--template="]);
        return work(repository);
      }),
    );
  }

  /** Resolves to the branch's newest commit. */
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

  /** Everything at or under a path. */
  async list(commit: string, path: string): Promise<TreeEntry[]> {
    const listing = await this.#git(["ls-tree", "-r", "-z", "--long", commit, "--", literal(path)]);
    return [...listing.matchAll(/(\d+) \w+ (\w+) +(\S+)\t([^\0]*)\0/g)].map(([, mode, id = "", size, name = ""]) => ({
      id,
      path: name,
      size: Number(size) || 0,
      type: mode === "120000" ? "link" : mode === "160000" ? "submodule" : "file",
    }));
  }

  async read(files: readonly TreeEntry[]): Promise<Buffer[]> {
    const input = files.map(({ id }) => `${id}\n`).join("");
    const { code, stdout, stderr } = await this.#try(["cat-file", "--batch"], { input, encoding: "latin1" });
    if (code !== 0) throw new Error(`git cat-file: ${lastLines(stderr)}`);
    let end = -1;
    return files.map(({ size }) => {
      const start = stdout.indexOf("\n", end + 1) + 1;
      end = start + size;
      return Buffer.from(stdout.slice(start, end), "latin1");
    });
  }

  /** Undefined if there is no such file. */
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

  /** The newest commit that changed any of the paths, or else `commit` itself. */
  async lastChange(commit: string, paths: readonly string[], except: string): Promise<string> {
    const pathspecs = [...paths.map(literal), ...(except ? [`:(exclude,literal)${except}`] : [])];
    return (await this.#git(["rev-list", "--max-count=1", "--first-parent", commit, "--", ...pathspecs])) || commit;
  }

  async descendsFrom(commit: string, earlier: string): Promise<boolean> {
    return (await this.#try(["merge-base", "--is-ancestor", earlier, commit])).code === 0;
  }

  /**
   * Commits one file on top of the branch, and does so again if the branch has moved meanwhile. `edit` sees the newest
   * text each time. Resolves to the new commit, or to nothing if there was no difference.
   */
  async push(
    {
      branch,
      tip,
      path,
      message,
      maxBytes,
    }: Readonly<{ branch: string; tip: string; path: string; message: string; maxBytes: number }>,
    edit: (text: string | undefined) => Promise<string | undefined> | string,
  ): Promise<string> {
    for (let [base, tries] = [tip, 1]; ; tries++) {
      const old = await this.readText(base, path, maxBytes);
      const text = await edit(old);
      if (text === undefined || text === old) return "";
      await this.#git(["read-tree", base]);
      const blob = await this.#git(["hash-object", "-w", "--stdin"], text);
      await this.#git(["update-index", "--add", "--cacheinfo", "100644", blob, path]);
      const commit = await this.#git(
        ["commit-tree", "--no-gpg-sign", "-p", base, await this.#git(["write-tree"])],
        `${message}\n`,
      );
      // A plain push would also succeed on a branch that was just set back, and undo that. This one is still a fast-forward.
      const lease = `--force-with-lease=refs/heads/${branch}:${base}`;
      const { code, stderr } = await this.#try([
        "push",
        "--quiet",
        lease,
        "--",
        this.#url,
        `${commit}:refs/heads/${branch}`,
      ]);
      if (code === 0) return commit;
      // Only the branch itself tells a lost race from a refusal, whatever words the server uses.
      await sleep(backoffMs({ firstMs: 100, maxMs: 2_000 }, tries), this.#options.signal);
      const now = await this.fetch(branch);
      if (now === base)
        throw new GitError("PushRefused", `${this.#url} refuses the push of ${path}: ${lastLines(stderr, 5)}`);
      if (tries === MAX_PUSHES)
        throw new GitError("BranchBusy", `${branch} has moved during each of ${tries} pushes of ${path}; try again`);
      base = now;
    }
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
