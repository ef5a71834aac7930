// The backups that `oakum up` takes of itself.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { backupScheduleFrom } from "../../libs/server/installation/scheduled-backups.js";
import { eventually } from "../support/eventually.js";
import { profile } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("scheduled backups", () => {
  const step = sequentialTests();
  const oakum = new Oakum();
  const folder = join(oakum.dataDir, "backups");
  const FOREIGN_BACKUP = "oakum-0123456789abcdef-2020-01-01T000000Z.backup";
  const backups = () =>
    readdirSync(folder)
      .filter((name) => name.endsWith(".backup") && name !== FOREIGN_BACKUP)
      .sort();
  after(() => oakum.server?.stop());

  test("backups are on by default, and go back a week", () => {
    const schedule = backupScheduleFrom({}, oakum.dataDir);
    assert.deepEqual([schedule.folder, schedule.everyMs * schedule.keep], [folder, 7 * 86_400_000]);
  });

  test("a misspelt schedule is refused", async () => {
    const up = (env) => oakum.run(["up", "--data-dir", oakum.dataDir], undefined, env);
    assert.match((await up({ OAKUM_BACKUP_EVERY: "daily" })).stderr, /"daily"; write a duration such as 6h/);
    assert.match((await up({ OAKUM_BACKUP_KEEP: "0" })).stderr, /"0"; write how many backups to keep/);
  });

  step("oakum backs itself up into its data folder, and keeps the newest", async () => {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, FOREIGN_BACKUP), "");
    await oakum.up([], { OAKUM_BACKUP_EVERY: "1s", OAKUM_BACKUP_KEEP: "2" });
    await oakum.applyManifest(profile({ packages: { curl: {} } }));
    const seen = new Set(backups());
    const wanted = seen.size + 3;
    await eventually(() => {
      for (const name of backups()) seen.add(name);
      assert.ok(seen.size >= wanted);
    });
    assert.match(await oakum.stdout(["doctor"]), /^ok +backup/m);
    await oakum.server.stop();
    assert.equal(backups().length, 2);
    assert.ok(existsSync(join(folder, FOREIGN_BACKUP)), "another installation's backup was deleted");
    assert.equal(statSync(join(folder, backups()[0])).mode & 0o777, 0o600);
  });

  step("a scheduled backup restores a database that is lost", async () => {
    rmSync(join(oakum.dataDir, "postgres"), { recursive: true });
    await oakum.ok(["restore", join(folder, backups().at(-1)), "--data-dir", oakum.dataDir]);
    await oakum.up();
    assert.deepEqual(await oakum.names("hostprofiles"), ["web"]);
  });
});
