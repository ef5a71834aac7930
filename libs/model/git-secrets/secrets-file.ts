// The secrets file of a GitSource, in which each Secret entry is encrypted by itself with age.
import { armor, Decrypter, Encrypter, identityToRecipient } from "age-encryption";
import { type Document, isMap, isScalar, LineCounter, parseDocument, Scalar, YAMLMap } from "yaml";
import type { GitSecrets } from "../../api/index.js";
import { messageOf, UsageError } from "../../base/errors.js";
import { compareText } from "../../base/order.js";
import { quote } from "../../base/text.js";
import { isName } from "../manifest/field.js";
import { InvalidManifestError, type ManifestProblem, type Position } from "../manifest/source.js";

export type EntryName = Readonly<{ secret: string; key: string }>;
export type SecretEntry = EntryName & Readonly<{ armored: string; at: Position }>;

export const MAX_VALUE_BYTES = 512 * 1024;

export function parseEntryName(name: string): EntryName {
  const [, secret = "", key = ""] = /^([^/]*)\/([A-Za-z0-9._-]{1,253})$/.exec(name) ?? [];
  if (isName(secret)) return { secret, key };
  throw new UsageError(`${quote(name)} is not an entry's name; write SECRET/KEY, such as db/password`);
}

/**
 * An entry's name is the first line of what is encrypted, so that it cannot be moved to another name. age has no
 * associated data that could hold it.
 */
const headerOf = (name: string): string => `oakum-secret ${name}\n`;

/** Parses the text of an age key file. `where` names the file in the error. */
export function identitiesIn(text: string, where: string): string[] {
  const lines = text.split(/\r?\n/).map((line) => line.trim());
  const identities = lines.filter((line) => line !== "" && !line.startsWith("#"));
  try {
    for (const identity of identities) new Decrypter().addIdentity(identity);
    if (identities.length > 0) return identities;
  } catch {
    // The library's error is dropped, because it can quote the key.
  }
  throw new UsageError(`${where} does not hold age identities; make one with age-keygen`);
}

/** Returns the public key of the last identity. */
export const recipientOf = (identities: readonly string[]): Promise<string> =>
  identityToRecipient(identities.at(-1) ?? "");

function encrypterFor(recipients: readonly string[]): Encrypter {
  const encrypter = new Encrypter();
  for (const recipient of recipients) {
    try {
      encrypter.addRecipient(recipient);
    } catch {
      const shown = /^AGE-SECRET/i.test(recipient) ? "a private key" : quote(recipient);
      throw new UsageError(`${shown} is not an age recipient; \`age-keygen -y KEYFILE\` prints yours`);
    }
  }
  return encrypter;
}

export async function decryptEntry(name: string, armored: string, identities: readonly string[]): Promise<string> {
  const decrypter = new Decrypter();
  for (const identity of identities) decrypter.addIdentity(identity);
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(await decrypter.decrypt(armor.decode(armored)));
  } catch (cause) {
    throw new Error(
      /no identity matched/.test(String(cause))
        ? "it is not encrypted to this key; have a recipient run `oakum secret rekey`, or set it again"
        : "it has been damaged or changed; set it again",
      { cause },
    );
  }
  if (text.startsWith(headerOf(name))) return text.slice(headerOf(name).length);
  throw new Error("it was encrypted under another name; set it again under this one");
}

function offsetOf(key: unknown): number {
  return isScalar(key) ? (key.range?.[0] ?? 0) : 0;
}

/** A YAML file of `recipients` and `secrets`. An edit leaves its comments and its other entries as they are. */
export class SecretsFile {
  readonly entries = new Map<string, SecretEntry>();
  recipients: readonly string[] = [];
  readonly #document: Document;
  readonly #file: string;
  readonly #lines = new LineCounter();

  /** Throws an InvalidManifestError if the text is not such a file. */
  constructor(file: string, text: string) {
    this.#file = file;
    this.#document = parseDocument(text, { lineCounter: this.#lines, prettyErrors: false });
    const { contents, errors } = this.#document;
    const [error] = errors;
    if (error) throw this.#problemAt(error.pos[0], "", `this is not YAML (${error.code})`);
    if (contents === null) return;
    if (!isMap(contents)) throw this.#problemAt(0, "", "expected recipients and secrets");

    for (const { key } of contents.items) {
      const isKnown = isScalar(key) && (key.value === "recipients" || key.value === "secrets");
      if (!isKnown) {
        throw this.#problemAt(offsetOf(key), String(key), "unknown field; there are recipients and secrets");
      }
    }

    // A single recipient need not be in a list.
    const recipients = contents.get("recipients", true);
    this.recipients = [recipients?.toJSON() ?? []].flat().map(String);

    const secrets = contents.get("secrets") ?? new YAMLMap();
    if (!isMap(secrets)) throw this.#problemAt(0, "secrets", "expected a value for each SECRET/KEY");
    for (const { key, value } of secrets.items) this.#readEntry(String(key), value, offsetOf(key));
  }

  #readEntry(name: string, node: unknown, offset: number): void {
    const armored = isScalar(node) ? node.value : undefined;
    if (typeof armored !== "string" || !armored.startsWith("-----BEGIN AGE")) {
      throw this.#problemAt(offset, name, "is not encrypted; write it with `oakum secret set`");
    }
    try {
      this.entries.set(name, { ...parseEntryName(name), armored, at: this.#positionOf(offset) });
    } catch (error) {
      throw this.#problemAt(offset, name, messageOf(error));
    }
  }

  #positionOf(offset: number): Position {
    const { line, col } = this.#lines.linePos(offset);
    return { file: this.#file, line: line || 1, column: col || 1 };
  }

  #problemAt(offset: number, field: string, message: string): InvalidManifestError {
    return new InvalidManifestError([{ at: this.#positionOf(offset), field, message }]);
  }

  /** The recipients, and the encrypted entries as they were when the file was read. */
  get contents(): GitSecrets {
    const entries = Object.fromEntries([...this.entries].map(([name, { armored }]) => [name, armored]));
    return { recipients: [...this.recipients], entries };
  }

  toString(): string {
    return this.#document.toString({ lineWidth: 0 });
  }

  setRecipients(recipients: readonly string[]): void {
    const distinct = [...new Set(recipients)];
    if (distinct.length === 0) {
      throw new UsageError("nobody could read the secrets; add a recipient with `oakum secret rekey --add`");
    }
    // This throws if a recipient is not valid.
    encrypterFor(distinct);
    if (distinct.join() !== this.recipients.join()) this.#document.set("recipients", distinct);
    this.recipients = distinct;
  }

  async set(name: string, value: string): Promise<void> {
    parseEntryName(name);
    if (Buffer.byteLength(value) > MAX_VALUE_BYTES) throw new UsageError("a value is limited to 512 KiB");
    this.setRecipients(this.recipients);
    const node = new Scalar(armor.encode(await encrypterFor(this.recipients).encrypt(headerOf(name) + value)));
    node.type = Scalar.BLOCK_LITERAL;

    const found = this.#document.get("secrets");
    const secrets = isMap(found) ? found : new YAMLMap();
    secrets.flow = false;
    this.#document.set("secrets", secrets);

    // Entries are kept in the order of their names, so that two branches that add entries seldom touch the same lines.
    const next = secrets.items.findIndex(({ key }) => compareText(String(key), name) > 0);
    if (secrets.has(name) || next < 0) secrets.set(name, node);
    else secrets.items.splice(next, 0, this.#document.createPair(name, node));
  }

  /** Removes an entry, and returns whether it was there. */
  delete(name: string): boolean {
    parseEntryName(name);
    return this.entries.has(name) && this.#document.deleteIn(["secrets", name]);
  }

  /** Throws an InvalidManifestError that names every entry that cannot be decrypted. */
  async decryptAll(identities: readonly string[]): Promise<Map<string, string>> {
    const values = new Map<string, string>();
    const problems: ManifestProblem[] = [];
    for (const [name, { armored, at }] of this.entries) {
      try {
        values.set(name, await decryptEntry(name, armored, identities));
      } catch (error) {
        problems.push({ at, field: name, message: messageOf(error) });
      }
    }
    if (problems.length > 0) throw new InvalidManifestError(problems);
    return values;
  }

  /** Changes the recipients, and encrypts every entry again for the new ones. */
  async rekey(identities: readonly string[], add: readonly string[], remove: readonly string[]): Promise<void> {
    const unknown = remove.find((recipient) => !this.recipients.includes(recipient));
    if (unknown) {
      throw new UsageError(`${quote(unknown)} is not among the recipients; \`oakum secret list\` shows them`);
    }
    const values = await this.decryptAll(identities);
    this.setRecipients([...this.recipients.filter((recipient) => !remove.includes(recipient)), ...add]);
    for (const [name, value] of values) await this.set(name, value);
  }
}
