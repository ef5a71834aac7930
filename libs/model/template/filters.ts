// The filters that users of Ansible expect, and that the engine lacks. The engine passes maps to them as Map objects.
import { stringify } from "yaml";
import { sha256 } from "../../base/digest.js";

type Filter = (value: unknown) => unknown;

const TRUE_WORDS = /^(true|yes|on|1)$/i;

function toJson(value: unknown): string {
  return JSON.stringify(value ?? null, (_, item) => (item instanceof Map ? Object.fromEntries(item) : item));
}

export const FILTERS: Readonly<Record<string, Filter>> = {
  // The engine's own filter of this name takes any text but the empty one for true, even "no".
  bool: (value) => TRUE_WORDS.test(String(value)),
  quote: (value) => `'${String(value).replaceAll("'", `'\\''`)}'`,
  to_json: toJson,
  // The older version of YAML quotes more words, such as `no`, so that its output means the same to every reader.
  to_yaml: (value) => stringify(value ?? null, { version: "1.1", lineWidth: 0 }),
  b64encode: (value) => Buffer.from(String(value)).toString("base64"),
  sha256: (value) => sha256(String(value)),
};
