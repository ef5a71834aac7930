// Builds the images of the Compose stack with buildah, because building under emulation is too slow. The Dockerfile is
// the real one. Its base images are made here from Debian's packages, as no registry of images can be reached.
import { readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { packageFile } from "../../libs/base/package-files.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { debianRoot } from "../support/debian-roots.js";
import { hostScratch } from "../support/hosts.js";
import { writeFiles } from "./roots.js";

/** The release that the Dockerfile's base images have. */
const RELEASE = "bookworm";

/** Does what the stack needs of the public image: it makes a database and its owner at the first start. */
const POSTGRES_ENTRYPOINT = `#!/bin/sh
set -eu
export PGDATA=/var/lib/postgresql/data PATH="$(echo /usr/lib/postgresql/*/bin):$PATH"
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  initdb --username="$POSTGRES_USER" --pwfile="$POSTGRES_PASSWORD_FILE" --encoding=UTF8 --no-sync
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
  echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
fi
exec postgres -c listen_addresses='*'
`;

const BASE_IMAGES = `
FROM scratch AS debian
COPY debian /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

FROM debian AS node
COPY node /usr/local/bin/
COPY npm /usr/local/lib/node_modules/npm
COPY settings /usr/local/etc
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm && useradd --create-home --uid 1000 node

FROM node AS tracing
COPY tracing.cjs /
RUN ln -s /busybox /usr/local/bin/wget
ENTRYPOINT ["node", "/tracing.cjs"]

FROM debian AS postgres
RUN apt-get update && apt-get install --yes --no-install-recommends postgresql && rm -rf /var/lib/apt/lists/* \\
 && install -d -o postgres -g postgres -m 0700 /var/lib/postgresql/data
COPY entrypoint.sh /
STOPSIGNAL SIGINT
ENTRYPOINT ["sh", "/entrypoint.sh"]
`;

/** npm in an image has to reach the same registry as npm on this machine. */
async function npmSettings() {
  const registry = (await run(["npm", "config", "get", "registry"])).trim();
  const extraCas = process.env.NODE_EXTRA_CA_CERTS;
  if (!extraCas) return { "settings/npmrc": `registry=${registry}\n` };
  return {
    "settings/npmrc": `registry=${registry}\ncafile=/usr/local/etc/ca.crt\n`,
    "settings/ca.crt": readFileSync(extraCas),
  };
}

async function makeBaseContext() {
  const context = hostScratch();
  const npmFolder = dirname(dirname(realpathSync(findProgram("npm"))));
  await run(["cp", "--archive", await debianRoot(RELEASE, ["libatomic1"]), join(context, "debian")]);
  await run(["cp", "--archive", npmFolder, join(context, "npm")]);
  await run(["cp", process.execPath, join(context, "node")]);
  await build({
    entryPoints: [packageFile("test/guests/tracing-stand-in.ts")],
    outfile: join(context, "tracing.cjs"),
    bundle: true,
    platform: "node",
  });
  writeFiles(context, { Dockerfile: BASE_IMAGES, "entrypoint.sh": POSTGRES_ENTRYPOINT, ...(await npmSettings()) });
  return context;
}

/**
 * Writes `NAME.tar` into the folder, for `docker load`, for the names `oakum`, `host`, `collector` and `postgres`. Each
 * holds the image `localhost/NAME`.
 */
export async function buildComposeImages(folder) {
  const storage = hostScratch();
  // buildah gets a mount namespace of its own, so that it can leave no mount behind.
  const buildah = (...args) =>
    run(["unshare", "--mount", "buildah", `--root=${storage}/root`, `--runroot=${storage}/run`, ...args]);
  const options = ["--isolation=chroot", "--format=docker", "--layers", "--pull-never"];
  const buildTarget = (context, target, ...more) =>
    buildah("build", ...options, `--target=${target}`, `--tag=${target}`, ...more, context);

  const context = await makeBaseContext();
  for (const target of ["debian", "node", "tracing", "postgres"]) await buildTarget(context, target);

  const bases = ["NODE_IMAGE=localhost/node", "DEBIAN_IMAGE=localhost/debian", "COLLECTOR_IMAGE=localhost/tracing"];
  for (const target of ["oakum", "host", "collector"]) {
    await buildTarget(packageFile("."), target, ...bases.map((base) => `--build-arg=${base}`));
  }
  for (const name of ["oakum", "host", "collector", "postgres"]) {
    await buildah("push", name, `docker-archive:${join(folder, name)}.tar:localhost/${name}:latest`);
  }
}
