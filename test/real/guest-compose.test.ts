// `npm run test:compose` on a real Docker engine in an emulated guest. The engine's socket and the stack's ports are
// forwarded to this machine, where the tests themselves run.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { findCompose } from "../compose/compose-command.js";
import { freePorts, readServices } from "../compose/compose-file.js";
import { buildComposeImages } from "../guests/compose-images.js";
import { bootGuest, GUEST_FILES, withGuests } from "../guests/guest.js";
import { eventually } from "../support/eventually.js";
import { hostScratch } from "../support/hosts.js";
import { scratch } from "../support/scratch.js";

const PROJECT = "oakum-test";

/** Compose builds nothing for a service whose image exists under the name that it would give to it. */
function tagCommands() {
  const built = Object.entries(readServices()).filter(([, { build }]) => build);
  return built.map(([name, { build }]) => `docker tag localhost/${build.target} ${PROJECT}-${name}`).join("\n");
}

/**
 * Writes a Compose file that allows for emulation. A health check takes many seconds there, so each runs only until its
 * container is healthy.
 */
function writeSlowerLimits() {
  const healthcheck = { start_period: "30m", start_interval: "10s", interval: "1h", timeout: "5m" };
  const checked = Object.entries(readServices()).filter(([, service]) => service.healthcheck);
  const services = Object.fromEntries(checked.map(([name]) => [name, { healthcheck, stop_grace_period: "5m" }]));
  const file = join(scratch(), "slower.json");
  writeFileSync(file, JSON.stringify({ services }));
  return file;
}

describe("Docker", await withGuests({ buildah: "buildah" }), () => {
  let guest;

  before(async () => {
    const images = hostScratch();
    await buildComposeImages(images);
    guest = await bootGuest(images);
    await guest.sh(`systemctl start docker; for image in ${GUEST_FILES}/*.tar; do docker load --input $image; done`);
    await guest.sh(tagCommands());
  });
  after(() => guest?.stop());

  test("the Compose stack passes its tests, and leaves no container or volume", async () => {
    const ports = await freePorts();
    const socket = join(scratch(), "docker.sock");
    const portForwards = Object.values(ports).map((port) => `-L127.0.0.1:${port}:127.0.0.1:${port}`);
    guest.forward(`-L${socket}:/run/docker.sock`, ...portForwards);

    const env = {
      DOCKER_HOST: `unix://${socket}`,
      OAKUM_POSTGRES_IMAGE: "localhost/postgres",
      OAKUM_JAEGER_IMAGE: "localhost/collector",
      OAKUM_TEST_STACK: JSON.stringify({
        project: PROJECT,
        ports,
        overrides: [writeSlowerLimits()],
        patienceMs: 600_000,
      }),
    };
    // If no engine answered, the tests would run on plain processes and pass all the same.
    const { argv } = await findCompose();
    await eventually(() => run([...argv, "ls"], { env }));

    const options = { stdio: "inherit", env: { ...process.env, ...env } };
    const [exitCode] = await once(spawn(process.execPath, [packageFile("dist/test/compose/main.js")], options), "exit");
    assert.equal(exitCode, 0);
    assert.match(await guest.sh("journalctl --unit docker --unit containerd --output cat"), /shim disconnected/);
    assert.equal(await guest.sh("docker ps --all --quiet; docker volume ls --quiet"), "");
  });
});
