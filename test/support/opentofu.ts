// The real tofu, a module that needs no cloud, and the provider's driver without a server around it.

import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { kinds, openTofuStateKind } from "../../libs/api/kinds.js";
import { packageFile } from "../../libs/base/package-files.js";
import { Store } from "../../libs/store/store.js";
import { create } from "../../libs/store/writes.js";
import { openTofuDriver } from "../../services/provisioner/providers/opentofu/driver.js";
import { eventually } from "./eventually.js";
import { freshKeyring } from "./keyring.js";
import { resource } from "./manifests.js";
import { readyStateOf } from "./oakum.js";
import { startPostgres } from "./postgres.js";
import { scratch } from "./scratch.js";
import { startSimulatedAgent } from "./simulated-agent.js";
import { condaTool } from "./tools.js";

/** Resolves to `{ path }` of tofu, or to `{ obstacle }`. */
export const tofuProgram = () => condaTool("tofu", "opentofu");

/** Kills a tofu of this test with its providers, and its keeper too if asked, as the loss of a machine would. */
export function killTofu(pid, { withKeeper }) {
  const keeperPid = Number(/^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
  assert.match(readFileSync(`/proc/${keeperPid}/cmdline`, "utf8"), /opentofu\/keeper\.js/);
  if (withKeeper) process.kill(keeperPid, "SIGKILL");
  process.kill(-pid, "SIGKILL");
}

/** Returns the paths of the files below a folder that hold this text. */
export function filesHolding(folder, text) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map((file) => join(file.parentPath, file.name)).filter((path) => readFileSync(path).includes(text));
}

/** Resolves to a resource once its Ready condition, written as `REASON: message`, matches. */
export function waitForReadiness(oakum, kind, name, pattern, timeoutMs = 60_000) {
  return eventually(async () => {
    const found = await oakum.get(kind, name);
    assert.match(readyStateOf(found), pattern);
    return found;
  }, timeoutMs);
}

/** Runs the agent of a simulated host, with the join token and the addresses that are in an instance's user data. */
export function enrolFrom(userData, hostname) {
  const [, token, address, publicAddress] = /OAKUM_JOIN_TOKEN=(\S+) sh \S+ '(\S+)' '([^']+)'/.exec(userData);
  return startSimulatedAgent({ hostname, token: { token }, hub: { address, publicAddress } });
}

/** A copy of test/fixtures/opentofu, and the folder that is its cloud. */
export class FolderCloud {
  folder = scratch();
  module = join(scratch(), "module");

  constructor(program) {
    cpSync(packageFile("test/fixtures/opentofu"), this.module, { recursive: true });
    // The mirror is empty. It is set so that no registry could be asked.
    this.settings = { program, module: this.module, providerMirror: scratch(), variables: { cloud: this.folder } };
  }

  /** Returns the Provider `tofu` for an installation of three services, with `change` in its spec. */
  providerFor({ addresses }, change = {}) {
    const hub = { hub: addresses["node-agent"], publicHub: addresses.public };
    return resource("Provider", "tofu", {
      type: "opentofu",
      retryDelay: "200ms",
      opentofu: this.settings,
      ...hub,
      ...change,
    });
  }

  /** The switches are `hold`, which makes an apply wait in its last resource, `fail` and `refuse-destroy`. */
  turnOn(name) {
    rmSync(join(this.folder, "pid"), { force: true });
    writeFileSync(join(this.folder, name), "");
  }

  turnOff(name) {
    rmSync(join(this.folder, name));
  }

  read(name) {
    return readFileSync(join(this.folder, name), "utf8");
  }

  instanceIds() {
    return readdirSync(this.folder).filter((name) => name.startsWith("vm-"));
  }

  /** Resolves to the process id of tofu, once an apply has reached its last resource. */
  heldPid() {
    return eventually(() => Number(this.read("pid")));
  }

  editModule(change) {
    const path = join(this.module, "main.tf");
    writeFileSync(path, change(readFileSync(path, "utf8")));
  }
}

/** One provisioner's driver, with a data folder of its own. */
class Replica {
  constructor(store, keyring, provider) {
    const log = { warn: ({ error }) => assert.fail(error) };
    this.context = { store, installation: { keyring }, dataDir: scratch(), log };
    this.driver = openTofuDriver(this.context);
    this.provider = provider;
  }

  /** Opens a backend with these settings. The value of each Secret entry is its key. */
  open(opentofu, owner = "test") {
    const provider = kinds.provider.complete({ ...this.provider, spec: { type: "opentofu", opentofu } });
    return this.driver.open({ provider, owner, readSecret: async ({ key }) => key });
  }

  runFolders() {
    const folder = join(this.context.dataDir, "opentofu/runs");
    return existsSync(folder) ? readdirSync(folder) : [];
  }
}

/** Starts a store with one Provider, for drivers that are called directly. */
export async function startDriverBench() {
  const postgres = await startPostgres();
  const store = await Store.open(await postgres.newDatabase());
  const keyring = freshKeyring();
  const write = create(kinds.provider, { metadata: { project: "default", name: "tofu" } });
  await store.commit({ writes: [write] });
  return {
    store,
    newReplica: () => new Replica(store, keyring, write.resource),
    async stateOf(machineUid) {
      return (await store.all(openTofuStateKind, "default")).find(({ spec }) => spec.machine.uid === machineUid);
    },
    async stop() {
      await store.close();
      await postgres.stop();
    },
  };
}
