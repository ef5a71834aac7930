import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { deepEqual } from "fast-equals";
import { HostFacts } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { readJson, replaceFile } from "../../../../libs/base/files.js";
import { Limiter } from "../../../../libs/base/waiting.js";
import { simulatedBalancer } from "../balancer/programs.js";
import { noContainers } from "../containers/container-host.js";
import type { KeptFiles } from "../drivers/files/kept-files.js";
import { REMOVE_TABLE } from "../drivers/firewall/ruleset.js";
import type { Aspect, FileStore } from "../drivers/host/file-store.js";
import type { InstalledPackage } from "../drivers/host/installed-packages.js";
import type { Kernel } from "../drivers/host/kernel.js";
import { Notes } from "../drivers/host/notes.js";
import type { PackageManager } from "../drivers/host/package-manager.js";
import type { Effect, Transaction } from "../drivers/host/package-transaction.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";
import type { UnitStatus } from "../drivers/host/unit-status.js";
import { Apt } from "../drivers/packages/apt/apt.js";
import type { Account } from "../drivers/users/account-store.js";
import { simulatedAccounts } from "../drivers/users/simulated-accounts.js";
import type { HostSystem } from "./host-system.js";
import { CRASH_FAULT, faultsIn, isMissingPackage, PROBE_FAULT } from "./simulated-faults.js";

type SimulatedFile = Record<Aspect, string | number> & { text?: string | undefined; faults?: string[] };

type Contents = {
  packages: Record<string, InstalledPackage>;
  /** Only digests are kept of files, which may hold Secrets. The host name's two are read back, and so kept whole. */
  files: Record<string, SimulatedFile>;
  /** Null for a file that was missing. */
  kept: Record<string, SimulatedFile | null>;
  units: Record<string, UnitStatus>;
  accounts: Record<string, Account>;
  sysctls: Record<string, string>;
  modules: string[];
  swap: string[];
  hostname: string;
  table?: string | undefined;
};
type Change = (edit: () => unknown) => Promise<void>;

const nothing = async (): Promise<void> => {};

/** Its packages have no dependencies, so a transaction does just what it is asked for. */
function packagesIn({ packages }: Contents, change: Change): PackageManager {
  const { keyFolder, sourceFile } = new Apt();

  async function simulate({ install, remove }: Transaction): Promise<Effect[]> {
    const missing = install.find(({ name }) => isMissingPackage(name));
    if (missing) throw new Error(`no repository has the package ${missing.name} (simulated)`);
    const effectOn = (name: string, to: string): Effect => ({ name, from: entryOf(packages, name)?.version ?? "", to });
    return [
      ...remove.map((name) => effectOn(name, "")),
      ...install.map(({ name, version }) => effectOn(name, version || "1.0")),
    ];
  }

  return {
    keyFolder,
    sourceFile,
    databasePaths: [],
    finish: nothing,
    refresh: nothing,
    prepare: nothing,
    resolve: async () => new Map(),
    upgrades: async () => [],
    installed: async () => new Map(Object.entries(packages)),
    simulate,
    async commit(transaction, _proxy, approve) {
      const effects = await simulate(transaction);
      await approve(effects);
      await change(() => {
        for (const { name, to } of effects) {
          if (to === "") delete packages[name];
          else packages[name] = { version: to, held: entryOf(packages, name)?.held ?? false, broken: false };
        }
      });
    },
    setHold: (name, held) => change(() => Object.assign(entryOf(packages, name) ?? {}, { held })),
  };
}

function filesIn({ files }: Contents, change: Change): FileStore {
  return {
    async observe(path, wanted) {
      const have = files[path];
      if (have === undefined) return { type: "missing" };
      const want = wanted && { ...wanted, content: sha256(wanted.content), ...(wanted.keepsMode && { mode: "" }) };
      const aspects: Aspect[] = ["content", "mode", "owner", "group"];
      return {
        type: "file",
        differs: aspects.filter((aspect) => want && want[aspect] !== "" && want[aspect] !== have[aspect]),
      };
    },
    // Every file that a profile relies on, such as a repository's key, is taken to be there.
    read: async (path) => Buffer.from(files[path]?.text ?? ""),
    original: async () => undefined,
    write: (path, wanted) =>
      change(() => {
        const text = /^\/etc\/host(s|name)$/.test(path) ? wanted.content : undefined;
        const { owner, group, content } = wanted;
        const mode = (wanted.keepsMode ? files[path]?.mode : undefined) ?? wanted.mode;
        files[path] = { owner, group, mode, content: sha256(content), text, faults: faultsIn(content) };
      }),
    remove: (path) => change(() => delete files[path]),
    withUndo: (_, work) => work(),
    check: nothing,
  };
}

function keptFilesIn(contents: Contents, change: Change): KeptFiles {
  const { files } = contents;
  return {
    keep: (path) => change(() => Object.assign(contents.kept, { [path]: files[path] ?? null })),
    hasChanged: async (path) => !deepEqual(files[path] ?? null, contents.kept[path]),
    restore: (path) =>
      change(() => {
        const copy = contents.kept[path];
        if (copy) files[path] = copy;
        else delete files[path];
      }),
    discard: () => change(() => Object.assign(contents, { kept: {} })),
  };
}

function hasFault({ files }: Contents, fault: string): boolean {
  return Object.values(files).some(({ faults }) => faults?.includes(fault));
}

function servicesIn(contents: Contents, change: Change): ServiceManager {
  const { units } = contents;
  const unit = (name: string): UnitStatus => entryOf(units, name) ?? { enabled: false };
  return {
    available: () => true,
    reload: nothing,
    markerOf: (name) => name,
    lastWords: async () => "",
    wasSkipped: async () => false,
    observe: async (names) => names.map(unit),
    act: (action, name) =>
      change(() => {
        const run =
          action === "stop" || hasFault(contents, `${CRASH_FAULT} ${name}`) ? undefined : { id: randomUUID(), pid: 0 };
        units[name] = { ...unit(name), ...(action.endsWith("able") ? { enabled: action === "enable" } : { run }) };
      }),
  };
}

function kernelIn(contents: Contents, change: Change): Kernel {
  return {
    sysctl: async (name) => entryOf(contents.sysctls, name) ?? "0",
    hasSysctl: async () => true,
    setSysctl: (name, value) => change(() => Object.assign(contents.sysctls, { [name]: value })),
    missingModules: async (names) => names.filter((name) => !contents.modules.includes(name)),
    loadModule: (name) => change(() => contents.modules.push(name)),
    activeSwap: async () => contents.swap,
    setSwap: (on) => change(() => Object.assign(contents, { swap: on ? ["/swapfile"] : [] })),
    hostname: () => contents.hostname,
    setHostname: (hostname) => change(() => Object.assign(contents, { hostname })),
    bootId: async () => "simulated",
    runsReplacedProgram: async () => false,
    reboot: nothing,
  };
}

/** A host on which every step succeeds, but for the faults that a profile asks for. With no folder it starts blank and keeps nothing. */
export async function simulatedSystem(hostname: string, stateDir?: string): Promise<HostSystem> {
  const path = stateDir && join(stateDir, "system.json");
  const blank = {
    packages: {},
    files: {},
    kept: {},
    units: {},
    accounts: {},
    sysctls: {},
    modules: [],
    swap: [],
    hostname,
  };
  const contents: Contents = { ...blank, ...(path ? await readJson<Contents>(path) : {}) };
  const turns = new Limiter(1);
  const change: Change = (edit) =>
    turns.run(async () => {
      edit();
      if (path) await replaceFile(path, JSON.stringify(contents));
    });
  const os = { os: "simulated", osFamily: "debian", osId: "debian", architecture: "amd64" };

  return {
    notes: stateDir ? await Notes.open(join(stateDir, "notes.json")) : new Notes(),
    facts: async () => HostFacts.fromPartial({ ...os, hostname: contents.hostname, simulated: true }),
    readLogs: () => Promise.reject(new Error("a simulated host has no journal")),
    balancer: simulatedBalancer,
    containers: noContainers,
    watch: () => ({ follow: async () => false }),
    packages: packagesIn(contents, change),
    files: filesIn(contents, change),
    keptFiles: keptFilesIn(contents, change),
    services: servicesIn(contents, change),
    probes: {
      async run() {
        if (hasFault(contents, PROBE_FAULT)) throw new Error("a file says that it fails (simulated)");
      },
    },
    kernel: kernelIn(contents, change),
    accounts: simulatedAccounts(contents.accounts, change),
    filter: {
      listing: async () => contents.table,
      load: (script) => change(() => Object.assign(contents, { table: script === REMOVE_TABLE ? undefined : script })),
      loadLater: async () => nothing,
      listeners: async () => [],
      publishedPorts: async () => [],
      rivals: async () => [],
    },
  };
}
