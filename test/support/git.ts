import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { scratch } from "./scratch.js";

const MAX_PUSH_ATTEMPTS = 6;
const GIT_ENVIRONMENT = {
  GIT_AUTHOR_NAME: "Ann",
  GIT_AUTHOR_EMAIL: "ann@example.com",
  GIT_COMMITTER_NAME: "Ann",
  GIT_COMMITTER_EMAIL: "ann@example.com",
  GIT_CONFIG_GLOBAL: "/dev/null",
};

/** A bare repository in the folder `bare`, and the checkout of a user named Ann in the folder `cwd`. */
class GitRepository {
  cwd = scratch();

  constructor(bare) {
    this.bare = bare;
  }

  /** Runs git in the checkout. */
  async git(...args) {
    const output = await run(["git", ...args], { cwd: this.cwd, env: GIT_ENVIRONMENT });
    return output.trimEnd();
  }

  #gitInBare(...args) {
    return this.git(`--git-dir=${this.bare}`, ...args);
  }

  /** Resolves to the text of a file on the bare repository's main branch. */
  show(path) {
    return this.#gitInBare("show", `main:${path}`);
  }

  /** Resolves to the newest commit of the bare repository's main branch. */
  tip() {
    return this.#gitInBare("rev-parse", "main");
  }

  /** Resolves to the author of each commit, newest first. */
  async authors() {
    return (await this.#gitInBare("log", "--format=%an", "main")).split("\n");
  }

  setHook(name, script) {
    writeFileSync(join(this.bare, "hooks", name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }

  removeHook(name) {
    rmSync(join(this.bare, "hooks", name));
  }

  /**
   * Commits files in the checkout. Each path maps to its content, to null to remove it, or to a function that makes it.
   */
  async commit(files) {
    for (const [name, content] of Object.entries(files)) {
      const path = join(this.cwd, name);
      rmSync(path, { recursive: true, force: true });
      mkdirSync(dirname(path), { recursive: true });
      if (typeof content === "function") content(path);
      else if (content !== null) writeFileSync(path, content);
    }
    await this.git("add", "--all");
    await this.git("commit", "--quiet", "--allow-empty", "--message=edit");
  }

  /** Commits and pushes files, and resolves to the commit. Oakum pushes too, so it goes on top of whatever is there. */
  async push(files) {
    const hasMain = await this.tip().then(Boolean, () => false);
    if (hasMain) {
      await this.git("fetch", "--quiet", this.bare, "main");
      await this.git("reset", "--quiet", "--hard", "FETCH_HEAD");
    }
    await this.commit(files);

    for (let attempt = 1; ; attempt++) {
      try {
        await this.git("push", "--quiet", this.bare, "HEAD:main");
        return await this.git("rev-parse", "HEAD");
      } catch (error) {
        if (attempt === MAX_PUSH_ATTEMPTS) throw error;
        await this.git("pull", "--quiet", "--rebase", this.bare, "main");
      }
    }
  }
}

/** Makes an empty bare repository, and a checkout of it. */
export async function newRepository(bare = join(scratch(), "fleet.git")) {
  const repository = new GitRepository(bare);
  await repository.git("init", "--quiet", "--bare", "--initial-branch=main", bare);
  await repository.git("init", "--quiet", "--initial-branch=main");
  return repository;
}
