// Under root, the embedded Postgres runs as an account of its own. Acting as other accounts takes root as well.
import assert from "node:assert/strict";
import { chmodSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isRoot } from "../../libs/base/folders.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { postgresPidOf } from "../support/data-folder.js";
import { profile } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { unless } from "../support/skip.js";

const NOBODY = "65534";
const SOCKET = ".s.PGSQL.5432";

/** Resolves to whether `test FLAG PATH` succeeds for an account. */
async function canAccess(uid, flag, path) {
  const asAccount = ["setpriv", `--reuid=${uid}`, `--regid=${NOBODY}`, "--clear-groups"];
  return (await tryRun([...asAccount, "test", flag, path])).code === 0;
}

async function assertClosedToSharedAccounts(oakum) {
  const { stdout } = await tryRun(["getent", "passwd", "postgres", "nobody"]);
  const sharedUids = stdout.match(/(?<=^\w+:x:)\d+/gm);
  const folder = join(oakum.dataDir, "postgres");
  const owner = statSync(folder).uid;
  assert.ok(!sharedUids.includes(String(owner)), `it runs as the shared account ${owner}`);
  // The owner does have access, which shows that `canAccess` can succeed at all.
  assert.ok(await canAccess(owner, "-w", join(folder, SOCKET)));

  for (const uid of sharedUids) {
    for (const path of [folder, `/proc/${postgresPidOf(oakum)}/fd/3`]) {
      assert.ok(!(await canAccess(uid, "-w", join(path, SOCKET))));
      assert.ok(!(await canAccess(uid, "-r", join(path, "data/PG_VERSION"))));
    }
  }
}

const asRoot = unless(isRoot() ? undefined : "only root can act as other accounts");

test("no shared account reaches the embedded database, even in a folder that one owned", asRoot, async (t) => {
  const oakum = new Oakum();
  t.after(() => oakum.server.stop());
  // A user might make the folders beforehand, open to everyone.
  mkdirSync(join(oakum.dataDir, "postgres"), { recursive: true });
  for (const path of ["..", ".", "postgres"]) chmodSync(join(oakum.dataDir, path), 0o755);
  await oakum.upUnprepared();
  await assertClosedToSharedAccounts(oakum);
  await oakum.applyManifest(profile({ packages: { curl: {} } }));
  await oakum.server.stop();

  await run(["chown", "-R", `${NOBODY}:${NOBODY}`, join(oakum.dataDir, "postgres")]);
  await oakum.upUnprepared();
  await assertClosedToSharedAccounts(oakum);
  assert.deepEqual(await oakum.names("hostprofiles"), ["web"]);
});
