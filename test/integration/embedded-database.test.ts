import assert from "node:assert/strict";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { run, tryRun } from "../../libs/base/programs.js";
import { backupScheduleFrom } from "../../libs/server/installation/scheduled-backups.js";
import { eventually, unless } from "../support/basics.js";
import { profile } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const NOBODY = "65534";
const needsRoot = process.getuid() === 0 ? undefined : "only root can act as other accounts";
const postgresPid = ({ dataDir }) =>
  Number.parseInt(readFileSync(join(dataDir, "postgres/data/postmaster.pid"), "utf8"), 10);

test(
  "under root, no shared account reaches the embedded database, also in a folder that one owned",
  unless(needsRoot),
  async (t) => {
    const oakum = new Oakum();
    t.after(() => oakum.server.stop());
    const shared = (await tryRun(["getent", "passwd", "postgres", "nobody"])).stdout.match(/(?<=^\w+:x:)\d+/gm);
    const canTest = async (uid, flag, path) =>
      (await tryRun(["setpriv", `--reuid=${uid}`, `--regid=${NOBODY}`, "--clear-groups", "test", flag, path])).code ===
      0;

    async function requireClosed() {
      const folder = join(oakum.dataDir, "postgres");
      const owner = statSync(folder).uid;
      assert.ok(!shared.includes(String(owner)), `it runs as the shared account ${owner}`);
      // The owner shows that the question is asked in a way that can be answered with yes.
      assert.ok(await canTest(owner, "-w", join(folder, ".s.PGSQL.5432")));
      for (const uid of shared) {
        for (const way of [folder, `/proc/${postgresPid(oakum)}/fd/3`]) {
          assert.ok(!(await canTest(uid, "-w", join(way, ".s.PGSQL.5432"))));
          assert.ok(!(await canTest(uid, "-r", join(way, "data/PG_VERSION"))));
        }
      }
    }

    // As someone would who makes the folder beforehand.
    mkdirSync(join(oakum.dataDir, "postgres"), { recursive: true });
    for (const path of ["..", ".", "postgres"]) chmodSync(join(oakum.dataDir, path), 0o755);
    await oakum.up();
    await requireClosed();
    await oakum.ok(["apply", "-f", "-"], profile({ packages: { curl: {} } }));
    await oakum.server.stop();

    await run(["chown", "-R", `${NOBODY}:${NOBODY}`, join(oakum.dataDir, "postgres")]);
    await oakum.up();
    await requireClosed();
    assert.deepEqual(await oakum.names("hostprofiles"), ["web"]);
  },
);

describe("scheduled backups", () => {
  const test = sequentialTests();
  const oakum = new Oakum();
  const folder = join(oakum.dataDir, "backups");
  const OTHERS = "oakum-0123456789abcdef-2020-01-01T000000Z.backup";
  const backups = () =>
    readdirSync(folder)
      .filter((name) => name.endsWith(".backup") && name !== OTHERS)
      .sort();
  after(() => oakum.server?.stop());

  test("they are on by default, and go back a week", () => {
    const schedule = backupScheduleFrom({}, oakum.dataDir);
    assert.deepEqual([schedule.folder, schedule.everyMs * schedule.keep], [folder, 7 * 86_400_000]);
  });

  test("a misspelt schedule is refused", async () => {
    const up = (env) => oakum.run(["up", "--data-dir", oakum.dataDir], undefined, env);
    assert.match((await up({ OAKUM_BACKUP_EVERY: "daily" })).stderr, /"daily"; write a duration such as 6h/);
    assert.match((await up({ OAKUM_BACKUP_KEEP: "0" })).stderr, /"0"; write how many backups to keep/);
  });

  test("oakum backs itself up into its data folder, and keeps the newest", async () => {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, OTHERS), "");
    await oakum.up([], { OAKUM_BACKUP_EVERY: "1s", OAKUM_BACKUP_KEEP: "2" });
    await oakum.ok(["apply", "-f", "-"], profile({ packages: { curl: {} } }));
    const seen = new Set(backups());
    const wanted = seen.size + 3;
    await eventually(() => {
      for (const name of backups()) seen.add(name);
      assert.ok(seen.size >= wanted);
    });
    assert.match((await oakum.ok(["doctor"])).stdout, /^ok +backup/m);
    await oakum.server.stop();
    assert.equal(backups().length, 2);
    assert.ok(existsSync(join(folder, OTHERS)), "another installation's backup was deleted");
    assert.equal(statSync(join(folder, backups()[0])).mode & 0o777, 0o600);
  });

  test("one of them restores a database that is lost", async () => {
    rmSync(join(oakum.dataDir, "postgres"), { recursive: true });
    await oakum.ok(["restore", join(folder, backups().at(-1)), "--data-dir", oakum.dataDir]);
    await oakum.up();
    assert.deepEqual(await oakum.names("hostprofiles"), ["web"]);
  });
});
