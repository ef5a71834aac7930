import { mkdir, rmdir } from "node:fs/promises";
import { resolve } from "node:path";
import type { Identity } from "../../../libs/api/index.js";
import { toDuration } from "../../../libs/api/units.js";
import { codeOf, messageOf, UsageError } from "../../../libs/base/errors.js";
import { formatTime, quote, suggest } from "../../../libs/base/text.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { generateKey, publicKeyOf } from "../../../libs/pki/keys.js";
import { describeGrants } from "../../../libs/server/installation/identities.js";
import { withServer } from "../../client/connect.js";
import { renewOwnCredentials } from "../../client/own-identity.js";
import { printData } from "../../output/formats.js";
import { print, printLines, table } from "../../output/terminal.js";
import { configPath, configPathIn, credentialFilesOf, writeConfig, writeCredentials } from "../../sdk/config.js";
import type { CreateIdentityOptions, ListIdentitiesOptions } from "./command.js";
import { parseRoles } from "./roles.js";

function printableIdentity(identity: Identity | undefined): unknown {
  return printMessage("oakum.system.v1.Identity", identity ?? {});
}

async function createNewFolder(folder: string): Promise<void> {
  try {
    await mkdir(folder, { mode: 0o700 });
  } catch (error) {
    const problem = codeOf(error) === "EEXIST" ? "it exists" : messageOf(error);
    throw new UsageError(`cannot make the folder ${folder}: ${problem}; choose another with --dir`);
  }
}

export async function createIdentity(name: string, options: CreateIdentityOptions): Promise<void> {
  const { installationAdmin = false, ttl, output } = options;
  const roles = parseRoles(options.role ?? [], options.project);
  const hasRoles = Object.keys(roles).length > 0;
  if (installationAdmin === hasRoles) throw new UsageError("give either --role or --installation-admin");

  const key = generateKey();
  const folder = resolve(options.dir ?? name);
  const request = { name, installationAdmin, roles, lifetime: toDuration(ttl), publicKey: publicKeyOf(key) };

  await withServer("identity create", async ({ system, address }) => {
    // The folder comes first, so that no identity is created whose key cannot be saved.
    await createNewFolder(folder);
    const created = await system.createIdentity(request).catch(async (error: unknown) => {
      await rmdir(folder);
      throw error;
    });

    const { identity, certificate, caCertificates } = created;
    await writeConfig(folder, address, name);
    await writeCredentials(credentialFilesOf(folder, name), { ca: caCertificates, certificate, key });

    if (output) {
      printData(printableIdentity(identity), output);
      return;
    }
    print(
      `Identity ${name} is ${describeGrants(request)}, until ${identity?.spec?.expiresAt?.toISOString()}.`,
      `Hand over the folder ${folder}; its owner sets OAKUM_CONFIG to the ${configPathIn("")} in it.`,
    );
  });
}

function identityRow({ metadata, spec, status }: Identity): string[] {
  const grants = spec ? describeGrants(spec) : "";
  const suspension = status?.suspended ? " (suspended)" : "";
  return [metadata?.name ?? "", grants + suspension, spec?.expiresAt ? formatTime(spec.expiresAt) : "with the CA"];
}

export async function listIdentities({ output }: ListIdentitiesOptions): Promise<void> {
  const { items } = await withServer("identity list", ({ system }) => system.listIdentities());
  if (output) printData({ items: items.map(printableIdentity) }, output);
  else printLines(table([["NAME", "MAY BE", "ENDS"], ...items.map(identityRow)]));
}

export async function renewIdentity(): Promise<void> {
  await withServer("identity renew", ({ system }) => renewOwnCredentials(system));
  print(`The files that ${configPath()} names are renewed.`);
}

export async function revokeIdentity(name: string): Promise<void> {
  await withServer("identity revoke", ({ system }) => system.revokeIdentity({ name }));
  print(`Identity ${name} is revoked.`);
}

export async function confirmIdentities(names: readonly string[]): Promise<void> {
  await withServer("identity confirm", async ({ system }) => {
    // All names are checked first, so that no identity is confirmed if one of them is misspelt.
    const { items } = await system.listIdentities();
    const knownNames = items.map(({ metadata }) => metadata?.name ?? "");
    const unknown = names.find((name) => !knownNames.includes(name));
    if (unknown !== undefined) {
      throw new UsageError(`there is no identity named ${quote(unknown)}; ${suggest(unknown, knownNames)}`);
    }

    for (const name of names) await system.confirmIdentity({ name });
  });
  printLines(names.map((name) => `Identity ${name} may call again.`));
}
