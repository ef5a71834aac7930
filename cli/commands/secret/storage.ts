// A secrets file is either in a GitSource's repository, where the server reads and edits it, or in the user's own
// checkout, if `--file` is given.

import { stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { EditGitSecretsRequest, GitSecrets } from "../../../libs/api/index.js";
import { sha256 } from "../../../libs/base/digest.js";
import { UsageError } from "../../../libs/base/errors.js";
import { withLock } from "../../../libs/base/file-lock.js";
import { readText, replaceFile, unlessMissing } from "../../../libs/base/files.js";
import { SecretsFile } from "../../../libs/model/git-secrets/secrets-file.js";
import { withServer } from "../../client/connect.js";
import { findSource } from "../../client/git-sources.js";
import { print } from "../../output/terminal.js";
import type { TopologyApi } from "../../sdk/client.js";
import type { SecretsFileOptions } from "./command.js";

/** One change, in both of its forms. `editLocally` returns false, or a promise of false, if nothing had to change. */
type SecretsFileChange = Readonly<{ request: EditGitSecretsRequest["edit"]; editLocally(file: SecretsFile): unknown }>;

const NO_CHANGE = "Nothing had to change.";

function withSource<T>(
  { project, source }: SecretsFileOptions,
  work: (topology: TopologyApi, sourceName: string) => Promise<T>,
): Promise<T> {
  return withServer("secret", async ({ system, topology }) => {
    const { metadata } = await findSource(system, project, source);
    return work(topology, metadata.name);
  });
}

export async function readSecrets(options: SecretsFileOptions): Promise<GitSecrets> {
  const { file: path, project } = options;
  if (path === undefined) return withSource(options, (topology, name) => topology.readGitSecrets({ project, name }));

  const text = await readText(path);
  if (text === undefined) {
    throw new UsageError(`there is no file ${path}; \`oakum secret rekey -f FILE --add RECIPIENT\` starts one`);
  }
  return new SecretsFile(path, text).contents;
}

/** The lock file is kept out of the checkout, where it might be committed. */
function lockPathFor(path: string): string {
  const pathDigest = sha256(resolve(path)).slice(0, 16);
  return join(tmpdir(), `oakum-${process.getuid?.()}-${pathDigest}.lock`);
}

async function editLocalFile(path: string, edit: SecretsFileChange): Promise<void> {
  const file = new SecretsFile(path, (await readText(path)) ?? "");
  if ((await edit.editLocally(file)) === false) {
    print(NO_CHANGE);
    return;
  }

  const existing = await unlessMissing(stat(path));
  await replaceFile(path, file.toString(), existing?.mode ?? 0o644);
  print(`${path} is written; commit it.`);
}

/** Makes a change, and prints what came of it. */
export async function editSecrets(options: SecretsFileOptions, edit: SecretsFileChange): Promise<void> {
  const { file: path, project } = options;
  if (path !== undefined) return withLock(lockPathFor(path), undefined, () => editLocalFile(path, edit));

  const { commit } = await withSource(options, (topology, name) =>
    topology.editGitSecrets({ project, name, edit: edit.request }),
  );
  print(commit ? `Pushed commit ${commit}.` : NO_CHANGE);
}
