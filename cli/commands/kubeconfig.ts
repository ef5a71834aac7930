import { access, constants, lstat } from "node:fs/promises";
import { dirname } from "node:path";
import { TopologyServiceService } from "../../libs/api/index.js";
import { toDuration } from "../../libs/api/units.js";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { readText, replaceFile, unlessMissing } from "../../libs/base/files.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { print, tell } from "../output/terminal.js";

type Options = ProjectOptions & Readonly<{ for?: number; file?: string }>;

const HEADER = "# Issued by oakum, and good until ";

/** A kubeconfig of the user's own may hold the only keys to other clusters. */
async function requireReplaceable(file: string): Promise<void> {
  const stats = await access(dirname(file), constants.W_OK)
    .then(() => unlessMissing(lstat(file)))
    .catch((error: unknown) => {
      throw new UsageError(`cannot write ${file}: ${messageOf(error)}`);
    });
  if (stats && !(stats.isFile() && (stats.size === 0 || (await readText(file))?.startsWith(HEADER))))
    throw new UsageError(`${file} is not a kubeconfig that this command wrote; name another file, or remove it`);
}

export async function kubeconfig(name: string, { project, file, for: lifetimeMs }: Options): Promise<void> {
  const path = file === "-" ? undefined : file;
  if (path) await requireReplaceable(path);
  const lifetime = lifetimeMs === undefined ? undefined : toDuration(lifetimeMs);
  const { kubeconfig, expiresAt } = await withApi("kubeconfig", (_, connection) =>
    connection.stub(TopologyServiceService).issueKubeconfig({ project, name, lifetime }),
  );
  const until = expiresAt?.toISOString().replace(".000", "");
  const text = `${HEADER}${until}.\n${kubeconfig}`;
  if (!path) return print(...text.trimEnd().split("\n"));
  await replaceFile(path, text, 0o600);
  tell(`${path} works until ${until}`);
}
