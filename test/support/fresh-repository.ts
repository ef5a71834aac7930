import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { packageFile } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { scratch } from "./scratch.js";
import { unless } from "./skip.js";

export const needsGitCheckout = unless(
  existsSync(packageFile(".git")) ? undefined : "the sources are not in a git checkout",
);

/** Resolves to a new repository with the project's files as they are now, with nothing installed or built. */
export async function freshRepository(excludedPaths = []) {
  const cwd = scratch();
  const listed = await run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: packageFile("."),
  });
  for (const path of listed.split("\0")) {
    if (path && !excludedPaths.includes(path) && existsSync(packageFile(path)))
      cpSync(packageFile(path), join(cwd, path));
  }

  const git = (...args) => run(["git", "-c", "user.name=test", "-c", "user.email=test@example.org", ...args], { cwd });
  await git("init");
  await git("add", "--all");
  await git("commit", "--no-gpg-sign", "--message=Copy the sources");
  return cwd;
}
