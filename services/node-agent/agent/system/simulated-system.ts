// A host that exists only in memory, and optionally in one JSON file.

import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { deepEqual } from "fast-equals";
import { HostFacts } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { readJson, replaceFile } from "../../../../libs/base/files.js";
import { Limiter } from "../../../../libs/base/waiting.js";
import { SAMPLE_FACTS } from "../../../../libs/model/profile/host-view.js";
import { simulatedBalancer } from "../balancer/programs.js";
import { noContainers } from "../containers/container-host.js";
import type { KeptFiles } from "../drivers/files/kept-files.js";
import type { PacketFilter } from "../drivers/firewall/packet-filter.js";
import { REMOVE_TABLE } from "../drivers/firewall/ruleset.js";
import { openEachOnce, type SimulatedState } from "../drivers/host/backend.js";
import type { Aspect, FileStore, WantedFile } from "../drivers/host/file-store.js";
import type { InstalledPackage } from "../drivers/host/installed-packages.js";
import type { Kernel } from "../drivers/host/kernel.js";
import { Notes } from "../drivers/host/notes.js";
import type { PackageManager } from "../drivers/host/package-manager.js";
import type { Effect, PackageTransaction } from "../drivers/host/package-transaction.js";
import type { ServiceManager, UnitAction, UnitAdjustment } from "../drivers/host/service-manager.js";
import type { UnitStatus } from "../drivers/host/unit-status.js";
import { Apt } from "../drivers/packages/apt/apt.js";
import type { HostSystem } from "./host-system.js";
import { CRASH_FAULT, faultsIn, isMissingPackage, PROBE_FAULT } from "./simulated-faults.js";

type SimulatedFile = Record<Aspect, string | number> & { text?: string | undefined; faults?: string[] };

/** What `system.json` holds, besides the sections of the drivers' own backends. */
type SimulatedHost = {
  packages: Record<string, InstalledPackage>;
  /** `content` is a digest. `text` is there so that a file can be edited, and compared in a plan. */
  files: Record<string, SimulatedFile>;
  /** The copies for a rollback. Null stands for a file that was missing. */
  kept: Record<string, SimulatedFile | null>;
  units: Record<string, UnitStatus>;
  sysctls: Record<string, string>;
  modules: string[];
  swap: string[];
  hostname: string;
  /** The firewall's script. */
  table?: string | undefined;
};

type Update = SimulatedState["update"];

const ASPECTS: readonly Aspect[] = ["content", "mode", "owner", "group"];
const SIMULATED_OS = { ...SAMPLE_FACTS, os: "simulated" };

const doNothing = async (): Promise<void> => {};

/** Simulated packages have no dependencies, so a transaction does just what it is asked to. */
function simulatedPackages({ packages }: SimulatedHost, update: Update): PackageManager {
  const { keyFolder, sourceFile } = new Apt();

  function effectOn(name: string, to: string): Effect {
    return { name, from: entryOf(packages, name)?.version ?? "", to };
  }

  async function simulate({ install, remove }: PackageTransaction): Promise<Effect[]> {
    const missing = install.find(({ name }) => isMissingPackage(name));
    if (missing) throw new Error(`no repository has the package ${missing.name} (simulated)`);
    return [
      ...remove.map((name) => effectOn(name, "")),
      ...install.map(({ name, version }) => effectOn(name, version || "1.0")),
    ];
  }

  return {
    keyFolder,
    sourceFile,
    databasePaths: [],
    finish: doNothing,
    refresh: doNothing,
    prepare: doNothing,
    resolve: async () => new Map(),
    upgrades: async () => [],
    installed: async () => new Map(Object.entries(packages)),
    simulate,
    async commit(transaction, _proxy, approve) {
      const effects = await simulate(transaction);
      await approve(effects);
      await update(() => {
        for (const { name, to } of effects) {
          if (to === "") delete packages[name];
          else packages[name] = { version: to, held: entryOf(packages, name)?.held ?? false, broken: false };
        }
      });
    },
    setHold: (name, held) => update(() => Object.assign(entryOf(packages, name) ?? {}, { held })),
  };
}

function differingAspects(file: SimulatedFile, wanted: WantedFile): Aspect[] {
  // An empty value accepts anything.
  const expected = { ...wanted, content: sha256(wanted.content), mode: wanted.keepsMode ? "" : wanted.mode };
  return ASPECTS.filter((aspect) => expected[aspect] !== "" && expected[aspect] !== file[aspect]);
}

function simulatedFiles({ files }: SimulatedHost, update: Update): FileStore {
  return {
    async observe(path, wanted) {
      const file = files[path];
      if (file === undefined) return { type: "missing" };
      return { type: "file", differs: wanted ? differingAspects(file, wanted) : [] };
    },
    // Every file that a profile relies on, such as a repository's key, is assumed to exist.
    read: async (path) => Buffer.from(files[path]?.text ?? ""),
    inspect: async (path) => ({
      bytes: Buffer.from(files[path]?.text ?? ""),
      isPublic: (Number(files[path]?.mode ?? 0o644) & 0o004) !== 0,
    }),
    original: async () => undefined,
    write: (path, wanted) =>
      update(() => {
        const { owner, group, content } = wanted;
        const text = Buffer.from(content).toString();
        const keptMode = wanted.keepsMode ? files[path]?.mode : undefined;
        const mode = keptMode ?? wanted.mode;
        files[path] = { owner, group, mode, content: sha256(content), text, faults: faultsIn(text) };
      }),
    remove: (path) => update(() => delete files[path]),
    withUndo: (_paths, work) => work(),
    check: doNothing,
  };
}

function simulatedKeptFiles(host: SimulatedHost, update: Update): KeptFiles {
  const { files } = host;
  return {
    keep: (path) => update(() => Object.assign(host.kept, { [path]: files[path] ?? null })),
    hasChanged: async (path) => !deepEqual(files[path] ?? null, host.kept[path]),
    restore: (path) =>
      update(() => {
        const copy = host.kept[path];
        if (copy) files[path] = copy;
        else delete files[path];
      }),
    discard: () => update(() => Object.assign(host, { kept: {} })),
  };
}

function hasFault({ files }: SimulatedHost, fault: string): boolean {
  return Object.values(files).some(({ faults }) => faults?.includes(fault));
}

function simulatedServices(host: SimulatedHost, update: Update): ServiceManager {
  function statusOf(unit: string): UnitStatus {
    return entryOf(host.units, unit) ?? { enabled: false };
  }

  function statusAfter(action: UnitAction | UnitAdjustment, unit: string): UnitStatus {
    if (action === "enable" || action === "disable") return { ...statusOf(unit), enabled: action === "enable" };
    if (action === "mask" || action === "unmask") return { ...statusOf(unit), masked: action === "mask" };
    if (action === "reload") return statusOf(unit);
    const isDown = action === "stop" || hasFault(host, `${CRASH_FAULT} ${unit}`);
    return { ...statusOf(unit), run: isDown ? undefined : { id: randomUUID(), pid: 0 } };
  }

  return {
    available: () => true,
    reload: doNothing,
    markerOf: (unit) => unit,
    recentLogs: async () => "",
    wasSkipped: async () => false,
    observe: async (units) => units.map(statusOf),
    act: (action, unit) => update(() => Object.assign(host.units, { [unit]: statusAfter(action, unit) })),
  };
}

function simulatedKernel(host: SimulatedHost, update: Update): Kernel {
  return {
    sysctl: async (name) => entryOf(host.sysctls, name) ?? "0",
    hasSysctl: async () => true,
    setSysctl: (name, value) => update(() => Object.assign(host.sysctls, { [name]: value })),
    missingModules: async (names) => names.filter((name) => !host.modules.includes(name)),
    loadModule: (name) => update(() => host.modules.push(name)),
    activeSwap: async () => host.swap,
    setSwap: (isOn) => update(() => Object.assign(host, { swap: isOn ? ["/swapfile"] : [] })),
    hostname: () => host.hostname,
    setHostname: (hostname) => update(() => Object.assign(host, { hostname })),
    bootId: async () => "simulated",
    runsReplacedProgram: async () => false,
    reboot: doNothing,
  };
}

function simulatedFilter(host: SimulatedHost, update: Update): PacketFilter {
  return {
    listing: async () => host.table,
    load: (script) => update(() => Object.assign(host, { table: script === REMOVE_TABLE ? undefined : script })),
    loadLater: async () => doNothing,
    listeners: async () => [],
    publishedPorts: async () => [],
    competingFirewalls: async () => [],
  };
}

function simulatedState(host: Record<string, unknown>, path: string | undefined): SimulatedState {
  const writes = new Limiter(1);
  return {
    section<Section>(name: string, initial: Section): Section {
      host[name] ??= initial;
      return host[name] as Section;
    },
    update: (edit) =>
      writes.run(async () => {
        edit();
        if (path) await replaceFile(path, JSON.stringify(host));
      }),
  };
}

/**
 * Returns a host on which every step succeeds, except for the faults that a profile asks for. Without `stateDir`, the
 * host starts blank and saves nothing.
 */
export async function simulatedSystem(hostname: string, stateDir?: string): Promise<HostSystem> {
  const path = stateDir && join(stateDir, "system.json");
  const blank = { packages: {}, files: {}, kept: {}, units: {}, sysctls: {}, modules: [], swap: [], hostname };
  const stored = path ? await readJson<SimulatedHost>(path) : undefined;
  const host: SimulatedHost = { ...blank, ...stored };
  const state = simulatedState(host, path);
  const { update } = state;

  return {
    packages: simulatedPackages(host, update),
    files: simulatedFiles(host, update),
    keptFiles: simulatedKeptFiles(host, update),
    services: simulatedServices(host, update),
    kernel: simulatedKernel(host, update),
    filter: simulatedFilter(host, update),
    notes: stateDir ? await Notes.open(join(stateDir, "notes.json")) : new Notes(),
    open: openEachOnce((backend) => backend.simulated(state)),
    probes: {
      async run() {
        if (hasFault(host, PROBE_FAULT)) throw new Error("a file says that it fails (simulated)");
      },
    },
    balancer: simulatedBalancer,
    containers: noContainers,
    facts: async () => HostFacts.fromPartial({ ...SIMULATED_OS, hostname: host.hostname, simulated: true }),
    readLogs: () => Promise.reject(new Error("a simulated host has no journal")),
    watch: () => ({ follow: async () => false }),
  };
}
