import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import { entryOf } from "../../../libs/api/labels.js";
import { messageOf, UsageError } from "../../../libs/base/errors.js";
import { printableLines } from "../../../libs/base/escape.js";
import { suggest } from "../../../libs/base/text.js";
import {
  decryptEntry,
  identitiesIn,
  MAX_VALUE_BYTES,
  parseEntryName,
} from "../../../libs/model/git-secrets/secrets-file.js";
import { readAtMost } from "../../../libs/model/manifest/files.js";
import { printData } from "../../output/formats.js";
import { printLines, printNote } from "../../output/terminal.js";
import type { GetEntryOptions, ListEntriesOptions, RekeyEntriesOptions, SecretsFileOptions } from "./command.js";
import { editSecrets, readSecrets } from "./storage.js";

async function readAgeIdentities(path: string | undefined): Promise<string[]> {
  if (!path) throw new UsageError("this needs your age key; give --identity FILE, or set OAKUM_AGE_KEY_FILE");
  const text = await readFile(path, "utf8").catch((error: unknown) => {
    throw new UsageError(`cannot read --identity: ${messageOf(error)}`);
  });
  return identitiesIn(text, path);
}

async function readValueFromStdin(entryName: string): Promise<string> {
  if (process.stdin.isTTY) {
    throw new UsageError(`the value comes from standard input: oakum secret set ${entryName} < FILE`);
  }

  const bytes = await readAtMost(process.stdin, MAX_VALUE_BYTES);
  if (bytes.length > MAX_VALUE_BYTES) throw new UsageError("a value is limited to 512 KiB");
  if (!isUtf8(bytes)) throw new UsageError("the value is not UTF-8 text; encode it, with base64 for instance");
  // Empty input most likely means that the command before the pipe has failed.
  if (bytes.length === 0) throw new UsageError("standard input is empty, so nothing was written");
  return bytes.toString();
}

export async function setEntry(name: string, options: SecretsFileOptions): Promise<void> {
  // A malformed name is refused before the value is read.
  parseEntryName(name);
  const value = await readValueFromStdin(name);
  await editSecrets(options, {
    request: { $case: "set", value: { name, value } },
    editLocally: (file) => file.set(name, value),
  });
}

export async function getEntry(name: string, options: GetEntryOptions): Promise<void> {
  const identities = await readAgeIdentities(options.identity);
  const { entries } = await readSecrets(options);
  const encrypted = entryOf(entries, name);
  if (encrypted === undefined)
    throw new Error(`the entry ${name} does not exist; ${suggest(name, Object.keys(entries))}`);

  const value = await decryptEntry(name, encrypted, identities).catch((cause: unknown) => {
    throw new Error(`${name}: ${messageOf(cause)}`, { cause });
  });
  // The value is escaped only for a terminal. A program or a file must get it exactly.
  process.stdout.write(process.stdout.isTTY ? printableLines(value) : value);
}

export function deleteEntry(name: string, options: SecretsFileOptions): Promise<void> {
  return editSecrets(options, { request: { $case: "delete", value: name }, editLocally: (file) => file.delete(name) });
}

export async function listEntries(options: ListEntriesOptions): Promise<void> {
  const { recipients, entries } = await readSecrets(options);
  const names = Object.keys(entries).sort();
  if (options.output) {
    printData({ items: names.map((name) => ({ name })), recipients }, options.output);
    return;
  }
  printLines(names);
  printNote(...recipients.map((recipient) => `encrypted to ${recipient}`));
}

export function rekeyEntries(options: RekeyEntriesOptions): Promise<void> {
  const { add = [], remove = [] } = options;
  return editSecrets(options, {
    request: { $case: "rekey", value: { add, remove } },
    async editLocally(file) {
      // A file without entries has nothing to decrypt, so no key is needed to start one.
      const identities = file.entries.size > 0 ? await readAgeIdentities(options.identity) : [];
      return file.rekey(identities, add, remove);
    },
  });
}
