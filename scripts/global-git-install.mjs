// Makes `npm install --global GIT_URL` work.
//
// 1. npm clones the repository into its cache, and starts a second npm there to install the build's tools.
// 2. The second npm inherits --global. So it installs no tools, and puts a link to the clone where oakum belongs.
// 3. The first npm unpacks oakum through that link, and then deletes the clone, which leaves a command that is gone.
//
// The second npm runs `prepare` just after it has made the link, so that is where the link is undone. It would also
// delete the dependencies that the first npm is unpacking meanwhile. That is why package.json has `bundleDependencies`:
// npm unpacks a package that bundles anything before it starts on any other.
import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

/** If the second npm has linked the working folder, puts back the empty folder that was there, and returns true. */
export function undoLinkToGitClone() {
  const isSecondNpm = process.env._PACOTE_NO_PREPARE_ !== undefined;
  if (!isSecondNpm) return false;

  const globalRoot = execFileSync("npm", ["root", "--global"], { encoding: "utf8" }).trim();
  const destination = join(globalRoot, "oakum");
  const isLink = lstatSync(destination, { throwIfNoEntry: false })?.isSymbolicLink();
  if (!isLink || !existsSync(destination) || realpathSync(destination) !== realpathSync(".")) return false;

  unlinkSync(destination);
  mkdirSync(destination);
  return true;
}
