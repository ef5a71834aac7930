import { chmod, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { messageOf } from "../../../libs/base/errors.js";
import { isRoot } from "../../../libs/base/folders.js";
import { run, tryRun } from "../../../libs/base/programs.js";
import { sleep } from "../../../libs/base/waiting.js";

export type Account = Readonly<{ uid: number; gid: number }>;

/** Any process of the database's account could read and write it, and whoever can write a profile is root on all hosts. */
const OWN_ACCOUNT = "oakum-postgres";
/** Release 0.1.0 used these, which other programs use too. */
const SHARED_ACCOUNTS = ["postgres", "nobody"];
const CREATE_ACCOUNT = [
  "useradd",
  "--system",
  "--user-group",
  "--no-create-home",
  "--home-dir=/nonexistent",
  "--shell=/usr/sbin/nologin",
  OWN_ACCOUNT,
] as const;

async function lookUp(name: string): Promise<Account | undefined> {
  const { code, stdout } = await tryRun(["getent", "passwd", name]);
  const [, , uid, gid] = stdout.split(":");
  return code === 0 ? { uid: Number(uid), gid: Number(gid) } : undefined;
}

async function ensureOwnAccount(): Promise<Account> {
  let problem = "";
  // useradd fails while another program edits the accounts, such as a second oakum that makes this same one.
  for (let attempt = 1; attempt <= 5; attempt++) {
    const account = await lookUp(OWN_ACCOUNT);
    if (account) return account;
    await run(CREATE_ACCOUNT).catch((error: unknown) => {
      problem = messageOf(error);
      return sleep(200);
    });
  }
  throw new Error(
    `cannot make the account ${OWN_ACCOUNT} for the embedded database (${problem}); ` +
      "make a system account of that name, run oakum as an ordinary user, or pass --database-url",
  );
}

/** The owner of the data folder has the master key anyway, and keeps the database when root starts oakum there. */
async function ordinaryOwnerOf(dataDir: string): Promise<Account | undefined> {
  const { uid, gid } = await stat(dataDir);
  if (uid === 0) return undefined;
  const shared = await Promise.all(SHARED_ACCOUNTS.map(lookUp));
  return shared.some((account) => account?.uid === uid) ? undefined : { uid, gid };
}

/**
 * Closes the database's folder to all but one account. Resolves to that account if it is not the caller's, as Postgres
 * refuses to run as root. No server may be running in the folder.
 */
export async function secureFolder(folder: string): Promise<Account | undefined> {
  await chmod(folder, 0o700);
  if (!isRoot()) return undefined;
  if (process.platform !== "linux")
    throw new Error("the embedded database cannot run as root here; run oakum as an ordinary user");
  const account = (await ordinaryOwnerOf(dirname(folder))) ?? (await ensureOwnAccount());
  // chown comes to the folder itself last, so one that was interrupted is repeated.
  if ((await stat(folder)).uid !== account.uid)
    await run(["chown", "--recursive", "--no-dereference", `+${account.uid}:+${account.gid}`, `${folder}/.`]);
  return account;
}
