// rpm checks packages with copies of keys in its own database, and keeps an old copy when it is offered an extended
// one.
import { readFile } from "node:fs/promises";
import { run } from "../../../../../../libs/base/programs.js";
import { runManager } from "../../host/package-manager.js";
import { readSigningKeys } from "../signing-keys.js";

const SEPARATOR = "\t";

/** Replaces rpm's copies of the keys in a file, where those expire sooner than the file's. */
export async function replaceImportedKey(keyPath: string): Promise<void> {
  const current = readSigningKeys(await readFile(keyPath));
  const format = `--queryformat=${SEPARATOR}%{NAME}-%{VERSION}-%{RELEASE}\n%{DESCRIPTION}\n`;
  const entries = (await run(["rpm", "--query", "--all", format, "gpg-pubkey"])).split(SEPARATOR);
  const outdated = entries.filter((entry) =>
    readSigningKeys(Buffer.from(entry)).some((imported) =>
      current.some((key) => key.fingerprint === imported.fingerprint && key.expiresAtMs > imported.expiresAtMs),
    ),
  );
  if (outdated.length === 0) return;
  const names = outdated.map((entry) => entry.slice(0, entry.indexOf("\n")));
  await runManager(["rpm", "--erase", "--allmatches", "--", ...names], {});
  // If the agent stops before this, dnf imports the file at its next installation.
  await runManager(["rpm", "--import", keyPath], {});
}
