import { File, type HostProfileSpec, Presence, ServiceState } from "../../../../../libs/api/index.js";
import { type HostArea, presentKeys, unrecordedKeys } from "../area.js";
import type { Driver } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import { formatMode } from "../host/file-store.js";
import { allOwnPaths } from "../host/own-files.js";
import { withSshdPortGuard } from "../services/sshd-ports.js";
import { filesDriver } from "./files.js";
import { keepOriginal, type OriginalsSystem, originalsDriver } from "./originals.js";
import { proxyMigrationDriver } from "./proxy-migration.js";
import { registriesDriver } from "./registries.js";
import { type PauseTagSource, withSandboxImage } from "./sandbox-image.js";

type Files = Record<string, File>;
type FileAreaSystem = BaseSystem & OriginalsSystem & Readonly<{ pauseTag?: PauseTagSource }>;

/** Returns a declaration of the file as it is now. Its state is unspecified if it cannot be declared, as for a link. */
async function recordFile(system: FileAreaSystem, path: string, restart: string[]): Promise<File> {
  const { type } = await system.files.observe(path);
  if (type === "missing") return File.fromPartial({ state: Presence.ABSENT, restart });

  const original = type === "file" ? await system.files.original(path) : undefined;
  if (original) {
    return File.fromPartial({ ...original, state: Presence.PRESENT, mode: formatMode(original.mode), restart });
  }

  if (type !== "other") await keepOriginal(system, path, restart);
  return File.fromPartial({ restart });
}

async function recordFiles(system: FileAreaSystem, declared: Files, recorded: Files): Promise<Files> {
  const files = { ...recorded };
  for (const path of unrecordedKeys(declared, recorded)) {
    files[path] = await recordFile(system, path, declared[path]?.restart ?? []);
  }
  return files;
}

function restoreFiles(_system: FileAreaSystem, declared: Files, recorded: Files, { services }: HostProfileSpec): Files {
  const files: Files = {};
  for (const [path, file] of Object.entries(recorded)) {
    if (file.state === Presence.UNSPECIFIED) continue;
    // A service that is about to stop is not restarted, and its check is not run on files that are going away.
    const restart = file.restart.filter((unit) => services[unit]?.state !== ServiceState.STOPPED);
    files[path] = { ...file, restart };
  }
  return { ...files, ...declared };
}

function guardedFilesDriver(system: FileAreaSystem): Driver {
  const driver = withSshdPortGuard(filesDriver(system), system);
  return system.pauseTag ? withSandboxImage(driver, system.files, system.pauseTag) : driver;
}

export const filesArea: HostArea<Files, FileAreaSystem> = {
  pipeline: "software",
  createDrivers: (system) => [
    registriesDriver(system),
    proxyMigrationDriver(system),
    originalsDriver(system),
    guardedFilesDriver(system),
  ],
  onFailedTrial: "revert",
  baseline: { record: recordFiles, restore: restoreFiles },
  leftovers: (declared, notes) => ({ file: [...presentKeys(declared), ...allOwnPaths(notes)] }),
};
