// Scheduled backups on a small disk that is nearly full.
import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { run } from "../../libs/base/programs.js";
import { eventually } from "../support/eventually.js";
import { Oakum } from "../support/oakum.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const obstacle = process.getuid() === 0 ? undefined : "only root can mount the small disk that is filled";

test(
  "scheduled backups never fill their disk, and never delete the newest one to make room",
  unless(obstacle),
  async (t) => {
    const oakum = new Oakum();
    const disk = scratch();
    await run(["mount", "-t", "tmpfs", "-o", "size=10m", "oakum-test", disk]);
    t.after(async () => {
      await oakum.server.stop();
      await run(["umount", "--lazy", disk]);
    });

    await oakum.up();
    const { id } = await oakum.withApi((api) => api.describeInstallation({}));
    await oakum.server.stop();

    // The disk starts with two old backups of this installation, and with hardly any room.
    const older = `oakum-${id}-2020-01-01T000000Z.backup`;
    const newer = `oakum-${id}-2021-01-01T000000Z.backup`;
    for (const name of [older, newer]) writeFileSync(join(disk, name), "");
    writeFileSync(join(disk, "ballast"), Buffer.alloc(9.5 * 1024 * 1024));

    await oakum.up([], { OAKUM_BACKUP_EVERY: "1s", OAKUM_BACKUP_DIR: disk });
    await eventually(() => assert.match(oakum.server.output, /is nearly full; make room, or set OAKUM_BACKUP_DIR/));
    const backups = () => readdirSync(disk).filter((name) => name.endsWith(".backup"));
    assert.deepEqual(backups(), [newer]);

    writeFileSync(join(disk, "ballast"), "");
    await eventually(() => assert.ok(backups().length > 1));
    assert.ok(backups().includes(newer));
  },
);
