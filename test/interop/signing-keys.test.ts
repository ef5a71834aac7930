// Kubernetes' signing key as it expires and is extended, with real gpg, apt and rpm and a repository on loopback.
// apt and rpm work in scratch folders, so this machine's own lists and keys are left alone.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { HostProfileSpec } from "../../libs/api/index.js";
import { sha256 } from "../../libs/base/digest.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { kubernetesRepository, repositoryName } from "../../libs/model/kubernetes/package-sources.js";
import { DiskFileStore } from "../../services/node-agent/agent/drivers/files/disk.js";
import { Notes } from "../../services/node-agent/agent/drivers/host/notes.js";
import { Apt } from "../../services/node-agent/agent/drivers/packages/apt/apt.js";
import { Dnf } from "../../services/node-agent/agent/drivers/packages/dnf/dnf.js";
import { fetchKey } from "../../services/node-agent/agent/drivers/packages/fetched-keys.js";
import { repositoriesDriver } from "../../services/node-agent/agent/drivers/packages/repositories.js";
import { keyPathOf } from "../../services/node-agent/agent/drivers/packages/repository-keys.js";
import { readSigningKeys } from "../../services/node-agent/agent/drivers/packages/signing-keys.js";
import { checkPackages } from "../../services/node-agent/agent/kubernetes/steps/check-packages.js";
import { Signer } from "../support/repository.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";
import { condaTool, installProgram } from "../support/tools.js";

const rpm = await condaTool("rpm", "rpm-tools=4.20.1");
const obstacle =
  (process.getuid() !== 0 && "the agent's files belong to root") ||
  (!findProgram("apt-get") && "there is no apt") ||
  rpm.obstacle ||
  (await installProgram("gpg", "gnupg"));

const KEY_FILES = { deb: "Release.key", rpm: "repodata/repomd.xml.key" };
const expiryOf = (key) => readSigningKeys(Buffer.from(key))[0].expiresAtMs;

describe("the signing key of Kubernetes' repositories", unless(obstacle), () => {
  const served = new Map();
  const requestedPaths = [];
  const server = createServer((request, response) => {
    const path = decodeURIComponent(request.url).replace("/./", "/");
    requestedPaths.push(path);
    response.writeHead(served.has(path) ? 200 : 404).end(served.get(path));
  });
  /** Copies of one key with different expiry dates, and a key that belongs to someone else. */
  const keys = {};
  const index = "Package: kubeadm\nVersion: 1.33.4-1.1\nArchitecture: all\nFilename: kubeadm.deb\nSize: 1\n\n";
  let signer;
  let inRelease;

  before(async () => {
    const aptConfig = join(scratch(), "apt.conf");
    // Some machines have hooks and a proxy in apt's settings.
    writeFileSync(aptConfig, `Dir::Etc::Parts "${scratch()}";\nAcquire::http::Proxy "DIRECT";\n`);
    Object.assign(process.env, { APT_CONFIG: aptConfig, no_proxy: "127.0.0.1" });

    signer = await new Signer().make("20d", "rsa2048");
    const release = `Date: ${new Date(Date.now() - 60_000).toUTCString()}\nSHA256:\n ${sha256(index)} ${index.length} Packages\n`;
    inRelease = await signer.sign(release);
    keys.expired = await signer.publicKey();
    await signer.gpg(["--quick-set-expire", signer.fingerprint, "15d"], { daysAgo: 5 });
    keys.expiring = await signer.publicKey();
    await signer.extend("2y");
    keys.extended = await signer.publicKey();
    keys.stranger = await (await new Signer().make()).publicKey();
    await once(server.listen(0, "127.0.0.1"), "listening");
  });
  after(() => server.close());

  /**
   * Serves 1.33's packages and these copies of the key, by minor, below a path as long as that of the hub's mirror.
   * Returns a function that gives a profile's repository for a version.
   */
  function publish(copies, format = "deb") {
    const base = "/mirror/kubernetes/default/0a1b2c";
    const pathOf = (minor, file) => `${base}/core:/stable:/v${minor}/${format}/${file}`;
    served.clear();
    requestedPaths.length = 0;
    served.set(pathOf("1.33", "InRelease"), inRelease).set(pathOf("1.33", "Packages"), index);
    for (const [minor, key] of Object.entries(copies)) served.set(pathOf(minor, KEY_FILES[format]), key);
    const url = `http://127.0.0.1:${server.address().port}${base}`;
    return (version) => ({ ...kubernetesRepository({ url }, version, format), keyFingerprint: signer.fingerprint });
  }

  /** Runs the check that comes before an upgrade from 1.32 to 1.33. */
  function checkBeforeUpgrade(repository) {
    const state = HostProfileSpec.fromPartial({
      repositories: { [repositoryName("1.32.3")]: repository },
      packages: { kubeadm: { version: "1.32.3" } },
    });
    // The kubelet's version tells which repository is the node's. Only kubeadm is published.
    state.packages.kubelet = state.packages.kubeadm;
    const installed = async () => new Map([["kubelet", { version: "1.33.4" }]]);
    const system = { packages: { remote: new Apt().remote, installed } };
    return checkPackages({ operation: { version: "1.33.4" }, proxyEnvironment: {}, system, state });
  }

  /**
   * Returns a host whose keys and sources are in a scratch folder, and whose refresh has real apt read the
   * repository.
   */
  function hostWith(repository) {
    const folder = scratch();
    const apt = new Apt();
    const packages = {
      remote: apt.remote,
      keyFolder: folder,
      sourceFile: (...args) => ({ ...apt.sourceFile(...args), path: join(folder, "kubernetes.sources") }),
      refresh: () => apt.remote.offers(["kubeadm"], { name: "k", repository, keyPath }, {}),
    };
    const keyPath = keyPathOf(packages, "k", repository);
    const notes = new Notes();
    const driver = repositoriesDriver({ packages, notes, files: new DiskFileStore(scratch()) });
    const plan = () => driver.plan({ state: { repositories: { k: repository } }, proxyEnvironment: {} });
    async function converge() {
      // apt reads the key as a user of its own.
      await run(["chmod", "755", folder]);
      const { steps } = await plan();
      for (const step of steps) await step.apply(steps);
      return plan();
    }
    return { converge, notes, keyPath, keyEnd: () => expiryOf(readFileSync(keyPath)) };
  }

  test("apt refuses the repository with the expired copy", async () => {
    const repository = publish({})("1.33.4");
    const host = hostWith(repository);
    await run(["chmod", "755", dirname(host.keyPath)]);
    writeFileSync(host.keyPath, keys.expired, { mode: 0o644 });
    const source = { name: "k", repository, keyPath: host.keyPath };
    await assert.rejects(new Apt().remote.offers(["kubeadm"], source, {}), /EXPKEYSIG|[Ee]xpired/);
  });

  test("the check before an upgrade takes a later minor's copy, past a gap, an expired copy and another key", async () => {
    const copies = { 1.33: keys.expired, 1.35: keys.expired, 1.36: keys.stranger, 1.37: keys.extended };
    await checkBeforeUpgrade(publish(copies)("1.32.3"));
    assert.ok(!requestedPaths.some((path) => path.includes("v1.38")), "it stops at the first good copy");
  });

  test("another key is never taken in its place, also where no fingerprint is named", async () => {
    const repository = { ...publish({ 1.33: keys.expired, 1.34: keys.stranger })("1.32.3"), keyFingerprint: "" };
    await assert.rejects(
      checkBeforeUpgrade(repository),
      /v1.33\/deb\/Release.key is refused: its key \w{40} expired on .*, and no later minor offers an extended copy; get/,
    );
  });

  test("a key that was given and has expired fails the check", async () => {
    const repository = { ...publish({})("1.32.3"), keyUrl: "", key: keys.expired };
    await assert.rejects(checkBeforeUpgrade(repository), /cannot use .*v1.33\/deb\/: its key \w{40} expired on/);
  });

  test("a host whose copy has expired takes the extended one, and then has nothing left to do", async () => {
    const host = hostWith(publish({ 1.33: keys.expired, 1.34: keys.extended })("1.33.4"));
    writeFileSync(host.keyPath, keys.expired);
    const { steps, warnings } = await host.converge();
    assert.deepEqual(steps, []);
    assert.deepEqual(warnings, []);
    assert.deepEqual(host.keyEnd(), expiryOf(keys.extended));
  });

  test("a key that expires soon causes a warning, and is replaced by its extension on a later day", async () => {
    const host = hostWith(publish({ 1.33: keys.expiring })("1.33.4"));
    await host.converge();
    const { steps, warnings } = await host.converge();
    assert.match(warnings.join(), /^repository k: its key \w{40} expires on .*; this host looks for an extended copy/);
    assert.deepEqual(steps, []);

    publish({ 1.33: keys.expiring, 1.34: keys.extended });
    await host.notes.change(({ keysCheckedAtMs }) => ({ keysCheckedAtMs: keysCheckedAtMs - 86_400_000 }));
    const later = await host.converge();
    assert.deepEqual(later.steps, []);
    assert.deepEqual(later.warnings, []);
    assert.deepEqual(host.keyEnd(), expiryOf(keys.extended));
  });

  test("for dnf, the extended copy is fetched too, and replaces the one in rpm's database", async () => {
    const bin = scratch();
    writeFileSync(join(bin, "rpm"), `#!/bin/sh\nexec '${rpm.path}' --dbpath=${scratch()} "$@"\n`, { mode: 0o755 });
    process.env.PATH = `${bin}:${process.env.PATH}`;
    const keyPath = join(bin, "key.asc");
    for (const key of [keys.stranger, keys.expiring]) {
      writeFileSync(keyPath, key);
      await run(["rpm", "--import", keyPath]);
    }

    const importedExpiries = async () =>
      readSigningKeys(Buffer.from(await run(["rpm", "--query", "--queryformat=%{DESCRIPTION}\n", "gpg-pubkey"])))
        .map(({ expiresAtMs }) => expiresAtMs)
        .sort();

    const dnf = new Dnf();
    const repository = publish({ 1.33: keys.expired, 1.34: keys.extended }, "rpm")("1.33.4");
    writeFileSync(keyPath, await fetchKey(dnf.remote, repository, {}));
    await run(["rpm", "--import", keyPath]);
    assert.deepEqual(await importedExpiries(), [expiryOf(keys.expiring), Infinity], "rpm by itself keeps the old copy");
    for (let repeat = 0; repeat < 2; repeat++) await dnf.replaceImportedKey(keyPath);
    assert.deepEqual(await importedExpiries(), [expiryOf(keys.extended), Infinity]);
  });
});
