// Builds the Go example against Debian's libraries, so that it needs no module proxy.
import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isRoot } from "../../libs/base/folders.js";
import { packageFile } from "../../libs/base/package-files.js";
import { findProgram, run, tryRun } from "../../libs/base/programs.js";
import { Oakum } from "../support/oakum.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";
import { installPackages } from "../support/tools.js";

const PACKAGES = [
  "golang-go",
  // apt would choose 1.3, with which gRPC crashes on the oneofs of newer stubs.
  "golang-github-golang-protobuf-1-5-dev",
  "golang-google-genproto-dev",
  "golang-google-grpc-dev",
  "golang-google-protobuf-dev",
  "libprotobuf-dev",
  "protobuf-compiler",
  "protoc-gen-go",
  "protoc-gen-go-grpc",
];

/** Installs Go and its libraries if they are missing. Resolves to an obstacle if that is not possible. */
async function installGo() {
  if (!findProgram("apt-get")) return "Go's libraries come from Debian's packages, and there is no apt";
  const { stdout } = await tryRun(["dpkg-query", "--status", ...PACKAGES]);
  if (stdout.match(/^Status: install ok installed$/gm)?.length === PACKAGES.length) return undefined;
  if (!isRoot()) return `only root can install ${PACKAGES.join(", ")}`;
  await installPackages(PACKAGES);
  return undefined;
}

test("the Go example runs on stubs from the .proto files", unless(await installGo()), async (t) => {
  const examples = packageFile("examples/clients");
  const goPath = scratch();
  const cwd = join(goPath, "src/example");
  cpSync(join(examples, "go/main.go"), join(cwd, "main.go"));
  const env = { PATH: "/usr/bin:/bin", GO111MODULE: "off", GOPATH: `${goPath}:/usr/share/gocode` };
  await run([join(examples, "go/generate.sh"), "gen", "example/gen"], { cwd, env });
  // This also builds the generated packages that the example does not import.
  await run(["go", "build", "./..."], { cwd, env });

  const oakum = await new Oakum().up();
  t.after(() => oakum.server.stop());
  const args = [oakum.server.address, oakum.dataDir, join(examples, "cluster.json")];
  assert.equal(
    await run(["go", "run", ".", ...args], { cwd, env }),
    readFileSync(join(examples, "output.txt"), "utf8"),
  );
});
