// tofu encrypts a machine's state and plan itself, so that neither is ever on a disk in the clear.
import { randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withScratch } from "../../../../libs/base/files.js";
import { STATE_FILE } from "./module-files.js";
import type { Variables } from "./module-interface.js";
import { runQuery, type Tofu, withEnvironment } from "./tofu.js";

/** `resources` has the addresses of the resources that the state manages. */
export type StateSummary = Readonly<{ resources: string[]; outputs: Variables }>;

type StoredResource = Readonly<{
  module?: string;
  mode: string;
  type: string;
  name: string;
  instances: readonly Readonly<{ index_key?: string | number }>[];
}>;

type PlainState = Readonly<{
  resources?: readonly StoredResource[];
  outputs?: Readonly<Record<string, Readonly<{ value: unknown }>>>;
}>;

/** These are the fewest that tofu accepts. The passphrase is random, so more would add nothing. */
const PBKDF2_ITERATIONS = 200_000;

/** Returns a tofu that encrypts states and plans with this passphrase, and refuses any that is not encrypted. */
export function withEncryption(tofu: Tofu, passphrase: string): Tofu {
  const target = { method: "method.aes_gcm.oakum", enforced: true };
  const configuration = {
    key_provider: { pbkdf2: { oakum: { passphrase, iterations: PBKDF2_ITERATIONS, hash_function: "sha256" } } },
    // biome-ignore lint/suspicious/noTemplateCurlyInString: This is a reference in OpenTofu's language.
    method: { aes_gcm: { oakum: { keys: "${key_provider.pbkdf2.oakum}" } } },
    state: target,
    plan: target,
  };
  const encrypting = withEnvironment(tofu, { TF_ENCRYPTION: JSON.stringify(configuration) });
  return { ...encrypting, secrets: [...tofu.secrets, passphrase] };
}

/** Runs `tofu state` on the state file in an otherwise empty folder, so that it needs no module and no provider. */
function runStateCommand(tofu: Tofu, args: readonly string[], folder: string): Promise<string> {
  return runQuery(withEnvironment(tofu, { TF_DATA_DIR: join(folder, "data") }), ["state", ...args], folder);
}

/**
 * Resolves to an encrypted state with no resources. If OpenTofu 1.11 starts without a state file, the first state that
 * it writes during an apply holds only the resource that was finished last.
 */
export function emptyState(tofu: Tofu): Promise<Buffer> {
  return withScratch(async (folder) => {
    await writeFile(join(folder, "empty.json"), JSON.stringify({ version: 4, serial: 1, lineage: randomUUID() }));
    await runStateCommand(tofu, ["push", "-no-color", "empty.json"], folder);
    return readFile(join(folder, STATE_FILE));
  });
}

function addressesOf({ module, type, name, instances }: StoredResource): string[] {
  const address = [module, type, name].filter(Boolean).join(".");
  return instances.map(({ index_key: key }) => (key === undefined ? address : `${address}[${JSON.stringify(key)}]`));
}

/** Has tofu decrypt a state. The plain text goes through a pipe. */
export function summariseState(tofu: Tofu, encryptedState: Buffer): Promise<StateSummary> {
  return withScratch(async (folder) => {
    await writeFile(join(folder, STATE_FILE), encryptedState);
    const { resources = [], outputs = {} } = JSON.parse(
      await runStateCommand(tofu, ["pull", "-no-color"], folder),
    ) as PlainState;
    return {
      resources: resources.filter(({ mode }) => mode === "managed").flatMap(addressesOf),
      outputs: Object.fromEntries(Object.entries(outputs).map(([name, { value }]) => [name, value])),
    };
  });
}
