import { mkdir, rmdir } from "node:fs/promises";
import { resolve } from "node:path";
import { type Identity, Role } from "../../libs/api/index.js";
import { toDuration } from "../../libs/api/units.js";
import { codeOf, messageOf, UsageError } from "../../libs/base/errors.js";
import { formatTime, quote, suggest } from "../../libs/base/text.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import { roleName } from "../../libs/rpc/access.js";
import { describeGrants } from "../../libs/server/installation/identities.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import type { Api } from "../client/resources.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, table } from "../output/terminal.js";
import {
  configPath,
  configPathIn,
  credentialFilesOf,
  readConfig,
  writeConfig,
  writeCredentials,
} from "../sdk/config.js";

type CreateOptions = ProjectOptions &
  OutputOptions &
  Readonly<{ role?: string[]; installationAdmin?: boolean; ttl: number; dir?: string }>;

const ROLES = [Role.VIEWER, Role.OPERATOR, Role.ADMIN];
const printed = (identity: Identity | undefined): unknown => printMessage("oakum.system.v1.Identity", identity ?? {});

function rolesOf({ role: words = [], project: fallback }: CreateOptions): Record<string, Role> {
  const pairs = words.map((word): [string, Role] => {
    const [, project = fallback, name = ""] = /^(?:(.*)=)?(.*)$/s.exec(word) ?? [];
    const role = ROLES.find((each) => roleName(each) === name.toLowerCase());
    if (role === undefined) throw new UsageError(`${quote(name)} is not a role; ${suggest(name, ROLES.map(roleName))}`);
    return [project, role];
  });
  if (new Map(pairs).size < pairs.length) throw new UsageError("give each project one --role");
  return Object.fromEntries(pairs);
}

export async function createIdentity(name: string, options: CreateOptions): Promise<void> {
  const { installationAdmin = false, ttl, output } = options;
  const roles = rolesOf(options);
  const key = generateKey();
  const folder = resolve(options.dir ?? name);
  if (installationAdmin === Object.keys(roles).length > 0)
    throw new UsageError("give either --role or --installation-admin");
  await withApi("identity create", async (api, { address }) => {
    // First, so that no identity is made whose key has nowhere to go.
    await mkdir(folder, { mode: 0o700 }).catch((error: unknown) => {
      const why = codeOf(error) === "EEXIST" ? "it exists" : messageOf(error);
      throw new UsageError(`cannot make the folder ${folder}: ${why}; choose another with --dir`);
    });
    const request = { name, installationAdmin, roles, lifetime: toDuration(ttl), publicKey: publicKeyOf(key) };
    const {
      identity,
      certificate,
      caCertificates: ca,
    } = await api.createIdentity(request).catch(async (error: unknown) => {
      await rmdir(folder);
      throw error;
    });
    await writeConfig(folder, address, name);
    await writeCredentials(credentialFilesOf(folder, name), { ca, certificate, key });
    if (output) return printData(printed(identity), output);
    print(
      `Identity ${name} is ${describeGrants(request)}, until ${identity?.spec?.expiresAt?.toISOString()}.`,
      `Hand over the folder ${folder}; its owner sets OAKUM_CONFIG to the ${configPathIn("")} in it.`,
    );
  });
}

export async function listIdentities({ output }: OutputOptions): Promise<void> {
  const { items } = await withApi("identity list", (api) => api.listIdentities({}));
  if (output) return printData({ items: items.map(printed) }, output);
  const rows = items.map(({ metadata, spec, status }) => [
    metadata?.name ?? "",
    `${spec ? describeGrants(spec) : ""}${status?.suspended ? " (suspended)" : ""}`,
    spec?.expiresAt ? formatTime(spec.expiresAt) : "with the CA",
  ]);
  print(...table([["NAME", "MAY BE", "ENDS"], ...rows]));
}

export async function renewOwnFiles(api: Api): Promise<void> {
  const { files } = await readConfig(configPath());
  const key = generateKey();
  const { certificate, caCertificates: ca } = await api.renewIdentity({ publicKey: publicKeyOf(key) });
  await writeCredentials(files, { ca, certificate, key });
}

export async function renewIdentity(): Promise<void> {
  await withApi("identity renew", renewOwnFiles);
  print(`The files that ${configPath()} names are renewed.`);
}

export async function revokeIdentity(name: string): Promise<void> {
  await withApi("identity revoke", (api) => api.revokeIdentity({ name }));
  print(`Identity ${name} is revoked.`);
}

export async function confirmIdentities(names: readonly string[]): Promise<void> {
  await withApi("identity confirm", async (api) => {
    // First, so that a misspelt name confirms none.
    const known = (await api.listIdentities({})).items.map(({ metadata }) => metadata?.name ?? "");
    const unknown = names.find((name) => !known.includes(name));
    if (unknown !== undefined)
      throw new UsageError(`there is no identity named ${quote(unknown)}; ${suggest(unknown, known)}`);
    for (const name of names) await api.confirmIdentity({ name });
  });
  print(...names.map((name) => `Identity ${name} may call again.`));
}
