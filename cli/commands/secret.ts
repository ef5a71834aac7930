import { readFile, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { type EditGitSecretsRequest, type GitSecrets, TopologyServiceService } from "../../libs/api/index.js";
import { entryOf } from "../../libs/api/labels.js";
import { sha256 } from "../../libs/base/digest.js";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { printableLines } from "../../libs/base/escape.js";
import { withLock } from "../../libs/base/file-lock.js";
import { readText, replaceFile, unlessMissing } from "../../libs/base/files.js";
import { suggest } from "../../libs/base/text.js";
import {
  decryptEntry,
  identitiesIn,
  MAX_VALUE_BYTES,
  parseEntryName,
  SecretsFile,
} from "../../libs/model/git-secrets/secrets-file.js";
import { readAtMost } from "../../libs/model/manifest/files.js";
import type { Stub } from "../../libs/rpc/client.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { findSource } from "../client/git-sources.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, tell } from "../output/terminal.js";

type Options = ProjectOptions & Readonly<{ source?: string; file?: string; identity?: string }>;
type Topology = Stub<typeof TopologyServiceService>;

function onSource<T>({ project, source }: Options, work: (topology: Topology, name: string) => Promise<T>): Promise<T> {
  return withApi("secret", async (api, connection) =>
    work(connection.stub(TopologyServiceService), (await findSource(api, project, source)).metadata.name),
  );
}

async function identitiesOf({ identity }: Options): Promise<string[]> {
  if (!identity) throw new UsageError("this needs your age key; give --identity FILE, or set OAKUM_AGE_KEY_FILE");
  const text = await readFile(identity, "utf8").catch((error: unknown) => {
    throw new UsageError(`cannot read --identity: ${messageOf(error)}`);
  });
  return identitiesIn(text, identity);
}

async function read(options: Options): Promise<GitSecrets> {
  const { file, project } = options;
  if (file === undefined) return onSource(options, (topology, name) => topology.readGitSecrets({ project, name }));
  const text = await readText(file);
  if (text === undefined)
    throw new UsageError(`there is no file ${file}; \`oakum secret rekey -f FILE --add RECIPIENT\` starts one`);
  return new SecretsFile(file, text).contents;
}

/** The server edits a source's file. `local` does the same to a file here. */
async function write(
  options: Options,
  edit: EditGitSecretsRequest["edit"],
  local: (file: SecretsFile) => unknown,
): Promise<void> {
  const { file: path, project } = options;
  if (path === undefined) {
    const { commit } = await onSource(options, (topology, name) => topology.editGitSecrets({ project, name, edit }));
    return print(commit ? `Pushed commit ${commit}.` : "Nothing had to change.");
  }
  // The lock is kept out of the checkout, where it would be committed.
  await withLock(
    join(tmpdir(), `oakum-${process.getuid?.()}-${sha256(resolve(path)).slice(0, 16)}.lock`),
    undefined,
    async () => {
      const file = new SecretsFile(path, (await readText(path)) ?? "");
      if ((await local(file)) === false) return print("Nothing had to change.");
      await replaceFile(path, file.toString(), (await unlessMissing(stat(path)))?.mode ?? 0o644);
      print(`${path} is written; commit it.`);
    },
  );
}

export async function set(name: string, options: Options): Promise<void> {
  parseEntryName(name);
  if (process.stdin.isTTY) throw new UsageError(`the value comes from standard input: oakum secret set ${name} < FILE`);
  const bytes = await readAtMost(process.stdin, MAX_VALUE_BYTES);
  const value = bytes.toString();
  if (bytes.length > MAX_VALUE_BYTES) throw new UsageError("a value is limited to 512 KiB");
  if (!bytes.equals(Buffer.from(value)))
    throw new UsageError("the value is not UTF-8 text; encode it, with base64 for instance");
  // Most likely the command before the pipe has failed.
  if (value === "") throw new UsageError("standard input is empty, so nothing was written");
  await write(options, { $case: "set", value: { name, value } }, (file) => file.set(name, value));
}

export async function get(name: string, options: Options): Promise<void> {
  const identities = await identitiesOf(options);
  const { entries } = await read(options);
  const armored = entryOf(entries, name);
  if (armored === undefined)
    throw new Error(`the entry ${name} does not exist; ${suggest(name, Object.keys(entries))}`);
  const value = await decryptEntry(name, armored, identities).catch((cause: unknown) => {
    throw new Error(`${name}: ${messageOf(cause)}`, { cause });
  });
  // A program or a file must get the very value.
  process.stdout.write(process.stdout.isTTY ? printableLines(value) : value);
}

export function remove(name: string, options: Options): Promise<void> {
  return write(options, { $case: "delete", value: name }, (file) => file.delete(name));
}

export async function list(options: Options & OutputOptions): Promise<void> {
  const { recipients, entries } = await read(options);
  const names = Object.keys(entries).sort();
  if (options.output) return printData({ items: names.map((name) => ({ name })), recipients }, options.output);
  print(...names);
  tell(...recipients.map((recipient) => `encrypted to ${recipient}`));
}

export function rekey({
  add = [],
  remove = [],
  ...options
}: Options & Readonly<{ add?: string[]; remove?: string[] }>): Promise<void> {
  return write(options, { $case: "rekey", value: { add, remove } }, async (file) =>
    file.rekey(file.entries.size > 0 ? await identitiesOf(options) : [], add, remove),
  );
}
