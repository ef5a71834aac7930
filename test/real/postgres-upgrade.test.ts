// An upgrade of the system removes the Postgres that wrote the embedded database. Each oakum here runs in a mount
// namespace of its own, in which that version's files and one of its libraries are hidden.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { after, describe } from "node:test";
import { findInstalledPostgres, majorOf } from "../../cli/server/postgres/programs.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { CLI } from "../support/commands.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { condaEnvironment } from "../support/tool-cache.js";

const installed = await findInstalledPostgres(undefined);

function findObstacle() {
  if (process.getuid() !== 0) return "only root can hide a package's files";
  if (!installed?.binDir.startsWith("/usr/lib/postgresql/")) return "Debian's package postgresql is not installed";
  if (!findProgram("micromamba")) return "there is no micromamba to fetch a newer Postgres with";
  return undefined;
}

describe("the embedded database after an upgrade of the system", unless(findObstacle()), () => {
  const test = sequentialTests();
  const oakum = new Oakum();
  const majorOfData = () => readFileSync(join(oakum.dataDir, "postgres/data/PG_VERSION"), "utf8").trim();

  const currentState = async () => ({
    machines: (await oakum.list("machines")).map(({ metadata }) => metadata.uid),
    isPaused: await oakum.withApi(async (api) => (await api.describeInstallation({})).status.restore?.paused ?? false),
  });

  let oldMajor;
  let expectedState;
  let child;
  let output;

  async function upWithoutOldPostgres(path = process.env.PATH) {
    const [library] = /\/\S*\/libicui18n\S+/.exec(await run(["ldd", join(installed.binDir, "postgres")]));
    const hide =
      'mount -t tmpfs none /usr/lib/postgresql && mount -t tmpfs none /usr/share/postgresql && mount --bind /dev/null "$1"';
    const up = [process.execPath, CLI, "up", "--data-dir", oakum.dataDir, "--listen", "127.0.0.1:0"];
    // apt is disabled too, because the new release of the system no longer offers the old version.
    const script = `${hide} && mount --bind /bin/false /usr/bin/apt-get && shift && exec "$@"`;
    child = spawn("unshare", ["--mount", "sh", "-c", script, "sh", library, ...up], {
      env: { ...process.env, PATH: path },
    });

    output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
    await eventually(() => assert.ok(/oakum is ready/.test(output) || child.exitCode !== null), 120_000);
    assert.match(output, /oakum is ready/);
  }

  async function stop(signal = "SIGTERM") {
    if (child?.kill(signal)) await once(child, "exit");
  }

  after(() => stop());

  test("it opens with no Postgres installed, also after a crash", async () => {
    oldMajor = await majorOf(installed);
    await oakum.up();
    await oakum.converge(simulatedExample);
    expectedState = await currentState();

    const postgresPid = Number.parseInt(readFileSync(join(oakum.dataDir, "postgres/data/postmaster.pid"), "utf8"), 10);
    process.kill(postgresPid, "SIGQUIT");
    await oakum.server.stop("SIGKILL");

    await upWithoutOldPostgres();
    assert.deepEqual(await currentState(), expectedState);
    await oakum.ok(["scale", "shop", "front", "4", "--wait"]);
    expectedState = await currentState();
    await stop();
    assert.equal(majorOfData(), oldMajor);
  });

  test("it moves to the newer Postgres that is installed, whole and without a pause", async () => {
    const newerMajor = String(Number(oldMajor) + 1);
    const prefix = await condaEnvironment(`postgresql-${newerMajor}`, [`postgresql=${newerMajor}`]);
    const path = `${join(prefix, "bin")}:${process.env.PATH}`;
    await upWithoutOldPostgres(path);
    assert.match(output, new RegExp(`moving the database to Postgres ${newerMajor}`));
    assert.equal(majorOfData(), newerMajor, output);
    assert.deepEqual(await currentState(), expectedState);
    assert.match(await oakum.stdout(["events", "cluster", "shop"]), /Created/);

    await oakum.ok(["scale", "shop", "front", "5", "--wait"]);
    expectedState = await currentState();
    await stop();
  });

  test("a crash between the move's two renames loses nothing", async () => {
    const folder = join(oakum.dataDir, "postgres");
    assert.ok(existsSync(`${folder}-${oldMajor}.old`));
    renameSync(folder, `${folder}.moved`);
    // The newer Postgres is not on the PATH now, so this also runs the copy that was kept of it.
    await upWithoutOldPostgres();
    assert.deepEqual(await currentState(), expectedState);
  });
});
