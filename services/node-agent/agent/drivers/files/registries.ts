import { OWN_FILE_HEADER, REGISTRIES_FOLDER } from "../../../shared/managed-files.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../host/file-store.js";
import type { Notes } from "../host/notes.js";
import { ownPaths } from "../host/own-files.js";

const AREA = "registry";

/**
 * Removes the settings of container registries that the project has dropped, as they may hold passwords. The files driver
 * is the one that writes them.
 */
export function registriesDriver({ files, notes }: Readonly<{ files: FileStore; notes: Notes }>): Driver {
  return {
    area: AREA,
    async plan({ state }): Promise<DriverPlan> {
      const owned = ownPaths(notes, AREA);
      const declared = Object.entries(state.files).flatMap(([path, { content }]) =>
        path.startsWith(`${REGISTRIES_FOLDER}/`) && content?.startsWith(OWN_FILE_HEADER) ? path : [],
      );
      // A node that has been released, or whose runtime is now left alone, goes on pulling as it did.
      const isManaged = Object.keys(state.packages).some((name) => name.startsWith("containerd"));
      const claim = (path: string): Step => {
        const apply = (): Promise<void> => notes.add("ownFiles", [`${AREA} ${path}`]);
        return { action: "claim", target: path, detail: "", quiet: true, apply };
      };
      const drop = (path: string): Step => {
        const isKept = !isManaged || Object.hasOwn(state.files, path);
        async function apply(): Promise<void> {
          if (!isKept) await files.remove(path);
          await notes.remove("ownFiles", [`${AREA} ${path}`]);
        }
        return { action: "remove", target: path, detail: "no longer declared", quiet: isKept, apply };
      };
      return {
        steps: [
          ...declared.filter((path) => !owned.includes(path)).map(claim),
          ...owned.filter((path) => !declared.includes(path)).map(drop),
        ],
      };
    },
  };
}
