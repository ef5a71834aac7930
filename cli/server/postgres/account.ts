// Chooses the system account that the embedded Postgres runs as when oakum itself runs as root.

import { chmod, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { messageOf } from "../../../libs/base/errors.js";
import { isRoot } from "../../../libs/base/folders.js";
import { run, tryRun } from "../../../libs/base/programs.js";
import { sleep } from "../../../libs/base/waiting.js";

export type SystemAccount = Readonly<{ uid: number; gid: number }>;

/**
 * The database has an account to itself. Any process of that account can read and write the database, and whoever can
 * write a HostProfile is root on every host.
 */
const DEDICATED_ACCOUNT = "oakum-postgres";
/** Release 0.1.0 ran the database under one of these accounts, which other programs use too. */
const SHARED_ACCOUNTS = ["postgres", "nobody"];

const CREATE_ACCOUNT = [
  "useradd",
  "--system",
  "--user-group",
  "--no-create-home",
  "--home-dir=/nonexistent",
  "--shell=/usr/sbin/nologin",
  DEDICATED_ACCOUNT,
] as const;
const MAX_ATTEMPTS = 5;
const RETRY_DELAY_MS = 200;

async function findAccount(name: string): Promise<SystemAccount | undefined> {
  const { code, stdout } = await tryRun(["getent", "passwd", name]);
  if (code !== 0) return undefined;

  const [_name, _password, uid, gid] = stdout.split(":");
  return { uid: Number(uid), gid: Number(gid) };
}

async function ensureDedicatedAccount(): Promise<SystemAccount> {
  let lastProblem = "";
  for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
    const account = await findAccount(DEDICATED_ACCOUNT);
    if (account) return account;

    try {
      await run(CREATE_ACCOUNT);
    } catch (error) {
      // useradd fails while another program is editing the accounts, such as a second oakum that creates this same one.
      lastProblem = messageOf(error);
      await sleep(RETRY_DELAY_MS);
    }
  }
  throw new Error(
    `cannot make the account ${DEDICATED_ACCOUNT} for the embedded database (${lastProblem}); ` +
      "make a system account of that name, run oakum as an ordinary user, or pass --database-url",
  );
}

/**
 * Finds the ordinary user who owns the data folder, if one does. That user can read the master key anyway, and so keeps
 * the database when root starts oakum in their folder.
 */
async function findOrdinaryOwner(dataDir: string): Promise<SystemAccount | undefined> {
  const { uid, gid } = await stat(dataDir);
  if (uid === 0) return undefined;

  const sharedAccounts = await Promise.all(SHARED_ACCOUNTS.map(findAccount));
  const isShared = sharedAccounts.some((account) => account?.uid === uid);
  return isShared ? undefined : { uid, gid };
}

/**
 * Makes the database's folder private to one account. If the caller is root, which Postgres refuses to run as, this
 * resolves to the account to switch to. No server may be running in the folder.
 */
export async function secureFolder(folder: string): Promise<SystemAccount | undefined> {
  await chmod(folder, 0o700);
  if (!isRoot()) return undefined;
  if (process.platform !== "linux") {
    throw new Error("the embedded database cannot run as root here; run oakum as an ordinary user");
  }

  const account = (await findOrdinaryOwner(dirname(folder))) ?? (await ensureDedicatedAccount());
  // chown changes the folder itself last, so after an interruption this check fails and chown runs again.
  if ((await stat(folder)).uid !== account.uid) {
    await run(["chown", "--recursive", "--no-dereference", `+${account.uid}:+${account.gid}`, `${folder}/.`]);
  }
  return account;
}
