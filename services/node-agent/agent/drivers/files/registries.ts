import type { HostProfileSpec } from "../../../../../libs/api/index.js";
import { OWN_FILE_HEADER, REGISTRIES_FOLDER } from "../../../shared/managed-files.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../host/file-store.js";
import type { Notes } from "../host/notes.js";
import { ownPaths } from "../host/own-files.js";

const AREA = "registry";

function declaredRegistryFiles({ files }: HostProfileSpec): string[] {
  const inFolder = Object.keys(files).filter((path) => path.startsWith(`${REGISTRIES_FOLDER}/`));
  return inFolder.filter((path) => files[path]?.content?.startsWith(OWN_FILE_HEADER));
}

/**
 * Removes the settings of container registries that the project has dropped, as they may hold passwords. The files
 * driver is the one that writes them.
 */
export function registriesDriver({ files, notes }: Readonly<{ files: FileStore; notes: Notes }>): Driver {
  function claimStep(path: string): Step {
    return {
      action: "claim",
      target: path,
      detail: "",
      quiet: true,
      apply: () => notes.add("ownFiles", [`${AREA} ${path}`]),
    };
  }

  function dropStep(path: string, state: HostProfileSpec): Step {
    // A node that has been released, or whose runtime is now left alone, goes on pulling images as it did.
    const isRuntimeManaged = Object.keys(state.packages).some((name) => name.startsWith("containerd"));
    const isKept = !isRuntimeManaged || Object.hasOwn(state.files, path);
    async function apply(): Promise<void> {
      if (!isKept) await files.remove(path);
      await notes.remove("ownFiles", [`${AREA} ${path}`]);
    }
    return { action: "remove", target: path, detail: "no longer declared", quiet: isKept, apply };
  }

  return {
    area: AREA,
    async plan({ state }): Promise<DriverPlan> {
      const owned = ownPaths(notes, AREA);
      const declared = declaredRegistryFiles(state);
      return {
        steps: [
          ...declared.filter((path) => !owned.includes(path)).map(claimStep),
          ...owned.filter((path) => !declared.includes(path)).map((path) => dropStep(path, state)),
        ],
      };
    },
  };
}
