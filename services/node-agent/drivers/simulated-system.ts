import { join } from "node:path";
import { HostFacts } from "../../../libs/api/index.js";
import { entryOf } from "../../../libs/api/labels.js";
import { sha256 } from "../../../libs/base/digest.js";
import { readJson, replaceFile } from "../../../libs/base/files.js";
import { Limiter } from "../../../libs/base/waiting.js";
import type { Aspect } from "./files/files.js";
import { REMOVE_TABLE } from "./firewall/ruleset.js";
import type { HostSystem } from "./host-system.js";
import { Notes } from "./notes.js";
import type { InstalledPackage } from "./packages/packages.js";
import type { UnitStatus } from "./services/services.js";

type Contents = {
  packages: Record<string, InstalledPackage>;
  files: Record<string, Record<Aspect, string | number>>;
  units: Record<string, UnitStatus>;
  table?: string | undefined;
};

/** A host on which every package exists and every step succeeds. With no folder it starts blank and keeps nothing. */
export async function simulatedSystem(hostname: string, stateDir?: string): Promise<HostSystem> {
  const path = stateDir && join(stateDir, "system.json");
  const contents: Contents = (path && (await readJson<Contents>(path))) || { packages: {}, files: {}, units: {} };
  const turns = new Limiter(1);
  const change = (edit: () => void): Promise<void> =>
    turns.run(async () => {
      edit();
      if (path) await replaceFile(path, JSON.stringify(contents));
    });
  const unit = (name: string): UnitStatus => entryOf(contents.units, name) ?? { active: false, enabled: false };

  return {
    notes: stateDir ? await Notes.open(join(stateDir, "notes.json")) : new Notes(),
    facts: async () => HostFacts.fromPartial({ hostname, os: "simulated", simulated: true }),
    packages: {
      installed: async () => new Map(Object.entries(contents.packages)),
      install: (requests) =>
        change(() => {
          for (const { name, version } of requests)
            contents.packages[name] = { version: version || "1.0", held: false, broken: false };
        }),
      remove: (names) =>
        change(() => {
          for (const name of names) delete contents.packages[name];
        }),
      setHold: (name, held) => change(() => Object.assign(entryOf(contents.packages, name) ?? {}, { held })),
    },
    files: {
      async observe(file, wanted) {
        const have = contents.files[file];
        if (have === undefined) return { type: "missing" };
        const want = wanted && { ...wanted, content: sha256(wanted.content) };
        const aspects = Object.keys(have) as Aspect[];
        return {
          type: "file",
          differs: aspects.filter((aspect) => want && want[aspect] !== "" && want[aspect] !== have[aspect]),
        };
      },
      write: (file, wanted) =>
        change(() => {
          contents.files[file] = { ...wanted, content: sha256(wanted.content) };
        }),
      remove: (file) => change(() => delete contents.files[file]),
    },
    services: {
      observe: async (names) => names.map(unit),
      act: (action, name) =>
        change(() => {
          const effect = action.endsWith("able") ? { enabled: action === "enable" } : { active: action !== "stop" };
          contents.units[name] = { ...unit(name), ...effect };
        }),
    },
    filter: {
      listing: async () => contents.table,
      load: (script) =>
        change(() => {
          contents.table = script === REMOVE_TABLE ? undefined : script;
        }),
    },
  };
}
