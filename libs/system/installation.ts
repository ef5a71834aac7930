import { randomBytes } from "node:crypto";
import { DEFAULT_PROJECT, kinds } from "../api/kinds.js";
import { Authority } from "../pki/authority.js";
import type { MasterKey } from "../secrets/master-key.js";
import { readSetting, writeSettingOnce } from "../store/settings.js";
import { retryConflicts, type Store } from "../store/store.js";
import { create } from "../store/writes.js";

/** `id` is the ownership tag on everything that oakum makes outside its store. */
export type Installation = Readonly<{ id: string; authority: Authority; masterKey: MasterKey }>;

type Record = Readonly<{ id: string; caCertificate: string; sealedCaKey: string }>;

const SETTING = "installation";
const CA_KEY = "the CA's key";

export async function isInitialised(store: Store): Promise<boolean> {
  return (await readSetting<Record>(store.sql, SETTING)) !== undefined;
}

/** Makes the CA and the default project, unless they exist. */
export async function initialise(store: Store, masterKey: MasterKey): Promise<void> {
  await retryConflicts(async () => {
    if (await store.get(kinds.project, "", DEFAULT_PROJECT)) return;
    await store.commit({ writes: [create(kinds.project, { metadata: { name: DEFAULT_PROJECT } })] });
  });
  if (await isInitialised(store)) return;
  const id = randomBytes(8).toString("hex");
  const { certificate, key } = await Authority.generate(id);
  const record: Record = {
    id,
    caCertificate: certificate,
    sealedCaKey: masterKey.seal(CA_KEY, key).toString("base64"),
  };
  await writeSettingOnce(store.sql, SETTING, record);
}

export async function openInstallation(store: Store, masterKey: MasterKey): Promise<Installation> {
  const record = await readSetting<Record>(store.sql, SETTING);
  if (record === undefined) throw new Error("this database holds no installation; run `oakum init` on it first");
  const key = masterKey.unseal(CA_KEY, Buffer.from(record.sealedCaKey, "base64"));
  return { id: record.id, masterKey, authority: new Authority(record.caCertificate, key) };
}
