// Where Postgres is not installed, oakum unpacks Debian's package of it.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { unpackDebianPostgres } from "../../cli/server/postgres/programs.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

test(
  "Debian's Postgres can be unpacked without installing it",
  unless(findProgram("apt-get") ? undefined : "there is no apt"),
  async () => {
    const [{ binDir, env }] = await unpackDebianPostgres(join(scratch(), "postgres"), undefined);
    assert.match(await run([join(binDir, "postgres"), "--version"], { env }), /^postgres \(PostgreSQL\) \d+/);
  },
);
