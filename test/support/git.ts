import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { scratch } from "./basics.js";

const AS_ANN = {
  GIT_AUTHOR_NAME: "Ann",
  GIT_AUTHOR_EMAIL: "ann@example.com",
  GIT_COMMITTER_NAME: "Ann",
  GIT_COMMITTER_EMAIL: "ann@example.com",
};

/** A bare repository, and a user's checkout of it. */
export async function newRepository(bare = join(scratch(), "fleet.git")) {
  const cwd = scratch();
  const env = { ...AS_ANN, GIT_CONFIG_GLOBAL: "/dev/null" };
  const git = async (...args) => (await run(["git", ...args], { cwd, env })).trimEnd();
  const inBare = (...args) => git(`--git-dir=${bare}`, ...args);
  await git("init", "--quiet", "--bare", "--initial-branch=main", bare);
  await git("init", "--quiet", "--initial-branch=main");
  const repository = {
    bare,
    cwd,
    git,
    show: (path) => inBare("show", `main:${path}`),
    tip: () => inBare("rev-parse", "main"),
    authors: async () => (await inBare("log", "--format=%an", "main")).split("\n"),
    hook: (name, script) =>
      script
        ? writeFileSync(join(bare, "hooks", name), `#!/bin/sh\n${script}\n`, { mode: 0o755 })
        : rmSync(join(bare, "hooks", name)),
    /** Files by path: text, null to remove it, or a function that makes it. */
    async commit(files) {
      for (const [name, content] of Object.entries(files)) {
        const path = join(cwd, name);
        rmSync(path, { recursive: true, force: true });
        mkdirSync(dirname(path), { recursive: true });
        if (typeof content === "function") content(path);
        else if (content !== null) writeFileSync(path, content);
      }
      await git("add", "--all");
      await git("commit", "--quiet", "--allow-empty", "--message=edit");
    },
    /** Resolves to the commit. Oakum pushes too, so it goes on top of whatever is there. */
    async push(files) {
      if (await repository.tip().catch(() => ""))
        await git("fetch", "--quiet", bare, "main").then(() => git("reset", "--quiet", "--hard", "FETCH_HEAD"));
      await repository.commit(files);
      for (
        let tries = 1;
        !(await git("push", "--quiet", bare, "HEAD:main").then(
          () => true,
          (error) => tries++ > 5 && Promise.reject(error),
        ));
      )
        await git("pull", "--quiet", "--rebase", bare, "main");
      return git("rev-parse", "HEAD");
    },
  };
  return repository;
}
