import type { Stats } from "node:fs";
import { access, constants, lstat } from "node:fs/promises";
import { dirname } from "node:path";
import { toDuration } from "../../../libs/api/units.js";
import { messageOf, UsageError } from "../../../libs/base/errors.js";
import { readText, replaceFile, unlessMissing } from "../../../libs/base/files.js";
import { withServer } from "../../client/connect.js";
import { printLines, printNote } from "../../output/terminal.js";
import type { KubeconfigOptions } from "./command.js";

/** Every kubeconfig that this command writes begins with this text, by which the command later recognises the file. */
const HEADER = "# Issued by oakum, and good until ";

/** Refuses to overwrite any other file, because the user's own kubeconfig may hold the only keys to other clusters. */
async function requireReplaceable(path: string): Promise<void> {
  let stats: Stats | undefined;
  try {
    await access(dirname(path), constants.W_OK);
    stats = await unlessMissing(lstat(path));
  } catch (error) {
    throw new UsageError(`cannot write ${path}: ${messageOf(error)}`);
  }
  if (stats === undefined) return;

  const isReplaceable = stats.isFile() && (stats.size === 0 || (await readText(path))?.startsWith(HEADER));
  if (!isReplaceable) {
    throw new UsageError(`${path} is not a kubeconfig that this command wrote; name another file, or remove it`);
  }
}

export async function run(name: string, { project, file, for: lifetimeMs }: KubeconfigOptions): Promise<void> {
  const path = file === "-" ? undefined : file;
  if (path) await requireReplaceable(path);

  const lifetime = lifetimeMs === undefined ? undefined : toDuration(lifetimeMs);
  const issued = await withServer("kubeconfig", ({ topology }) =>
    topology.issueKubeconfig({ project, name, lifetime }),
  );
  const expiry = issued.expiresAt?.toISOString().replace(".000", "");
  const text = `${HEADER}${expiry}.\n${issued.kubeconfig}`;

  if (path) {
    await replaceFile(path, text, 0o600);
    printNote(`${path} works until ${expiry}`);
  } else {
    printLines(text.trimEnd().split("\n"));
  }
}
