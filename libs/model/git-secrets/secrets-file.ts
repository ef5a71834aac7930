import { armor, Decrypter, Encrypter, identityToRecipient } from "age-encryption";
import { type Document, isMap, isScalar, LineCounter, parseDocument, Scalar, YAMLMap } from "yaml";
import type { GitSecrets } from "../../api/index.js";
import { UsageError } from "../../base/errors.js";
import { compareText } from "../../base/order.js";
import { quote } from "../../base/text.js";
import { isName } from "../manifest/field.js";
import type { ManifestProblem } from "../manifest/source.js";
import { InvalidManifestError, type Position } from "../manifest/source.js";

export type EntryName = Readonly<{ secret: string; key: string }>;
export type SecretEntry = EntryName & Readonly<{ armored: string; at: Position }>;

export const MAX_VALUE_BYTES = 512 * 1024;

export function parseEntryName(name: string): EntryName {
  const [, secret = "", key = ""] = /^([^/]*)\/([A-Za-z0-9._-]{1,253})$/.exec(name) ?? [];
  if (isName(secret)) return { secret, key };
  throw new UsageError(`${quote(name)} is not an entry's name; write SECRET/KEY, such as db/password`);
}

/** age has no associated data, so the name is the first line of what is encrypted. */
const headerOf = (name: string): string => `oakum-secret ${name}\n`;

/** The identities in the text of an age key file. */
export function identitiesIn(text: string, where: string): string[] {
  const lines = text.split(/\r?\n/).map((line) => line.trim());
  const identities = lines.filter((line) => line !== "" && !line.startsWith("#"));
  try {
    for (const identity of identities) new Decrypter().addIdentity(identity);
    if (identities.length > 0) return identities;
  } catch {
    // The library's error can quote the key.
  }
  throw new UsageError(`${where} does not hold age identities; make one with age-keygen`);
}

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

/** A YAML file of `recipients` and `secrets`. An edit leaves its comments and its other entries as they are. */
export class SecretsFile {
  readonly entries = new Map<string, SecretEntry>();
  recipients: readonly string[] = [];
  readonly #document: Document;

  constructor(file: string, text: string) {
    const lineCounter = new LineCounter();
    this.#document = parseDocument(text, { lineCounter, prettyErrors: false });
    const placeOf = (offset = 0): Position => ({
      file,
      line: lineCounter.linePos(offset).line || 1,
      column: lineCounter.linePos(offset).col || 1,
    });
    function refuse(offset: number | undefined, field: string, message: string): never {
      throw new InvalidManifestError([{ at: placeOf(offset), field, message }]);
    }
    const { contents } = this.#document;
    const [error] = this.#document.errors;
    if (error) refuse(error.pos[0], "", `this is not YAML (${error.code})`);
    if (contents === null) return;
    if (!isMap(contents)) refuse(0, "", "expected recipients and secrets");
    for (const { key } of contents.items) {
      if (!isScalar(key) || (key.value !== "recipients" && key.value !== "secrets"))
        refuse(isScalar(key) ? key.range?.[0] : 0, String(key), "unknown field; there are recipients and secrets");
    }
    const recipients = this.#document.getIn(["recipients"], true);
    const listed: unknown = (recipients as Scalar | undefined)?.toJSON() ?? [];
    this.recipients = [listed].flat().map(String);
    const secrets = contents.get("secrets") ?? new YAMLMap();
    if (!isMap(secrets)) refuse(0, "secrets", "expected a value for each SECRET/KEY");
    for (const { key, value } of secrets.items) {
      const name = String(key);
      const offset = isScalar(key) ? key.range?.[0] : 0;
      if (!isScalar(value) || typeof value.value !== "string" || !value.value.startsWith("-----BEGIN AGE"))
        refuse(offset, name, "is not encrypted; write it with `oakum secret set`");
      try {
        this.entries.set(name, { ...parseEntryName(name), armored: value.value, at: placeOf(offset) });
      } catch (cause) {
        refuse(offset, name, (cause as Error).message);
      }
    }
  }

  /** As it was read. */
  get contents(): GitSecrets {
    const entries = Object.fromEntries([...this.entries].map(([name, { armored }]) => [name, armored]));
    return { recipients: [...this.recipients], entries };
  }

  toString(): string {
    return this.#document.toString({ lineWidth: 0 });
  }

  setRecipients(recipients: readonly string[]): void {
    const distinct = [...new Set(recipients)];
    if (distinct.length === 0)
      throw new UsageError("nobody could read the secrets; add a recipient with `oakum secret rekey --add`");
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
    // In the order of names, so that two branches that add entries seldom touch the same lines.
    const next = secrets.items.findIndex(({ key }) => compareText(String(key), name) > 0);
    if (secrets.has(name) || next < 0) secrets.set(name, node);
    else secrets.items.splice(next, 0, this.#document.createPair(name, node));
  }

  /** Returns whether it was there. */
  delete(name: string): boolean {
    parseEntryName(name);
    return this.entries.has(name) && this.#document.deleteIn(["secrets", name]);
  }

  /** Throws InvalidManifestError, which names every entry that does not open. */
  async decryptAll(identities: readonly string[]): Promise<Map<string, string>> {
    const values = new Map<string, string>();
    const problems: ManifestProblem[] = [];
    for (const [name, { armored, at }] of this.entries) {
      try {
        values.set(name, await decryptEntry(name, armored, identities));
      } catch (error) {
        problems.push({ at, field: name, message: (error as Error).message });
      }
    }
    if (problems.length > 0) throw new InvalidManifestError(problems);
    return values;
  }

  async rekey(identities: readonly string[], add: readonly string[], remove: readonly string[]): Promise<void> {
    const stray = remove.find((recipient) => !this.recipients.includes(recipient));
    if (stray) throw new UsageError(`${quote(stray)} is not among the recipients; \`oakum secret list\` shows them`);
    const values = await this.decryptAll(identities);
    this.setRecipients([...this.recipients.filter((recipient) => !remove.includes(recipient)), ...add]);
    for (const [name, value] of values) await this.set(name, value);
  }
}
