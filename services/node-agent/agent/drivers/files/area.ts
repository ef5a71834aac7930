import { File, type HostProfileSpec, Presence, ServiceState } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { hasOnlyAttributes, isEditedFile } from "../../../../../libs/model/profile/entries.js";
import { type HostArea, presentKeys } from "../area.js";
import type { Driver } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import { formatMode } from "../host/file-store.js";
import { allOwnPaths } from "../host/own-files.js";
import { withSshdPortGuard } from "../services/sshd-ports.js";
import { attributesDriver } from "./attributes.js";
import { secretFilesDriver } from "./diffs.js";
import { withEdits } from "./edits.js";
import { filesDriver } from "./files.js";
import { keepOriginal, type OriginalsSystem, originalsDriver } from "./originals.js";
import { pathsBackend } from "./paths.js";
import { proxyMigrationDriver } from "./proxy-migration.js";
import { registriesDriver } from "./registries.js";
import { type PauseTagSource, withSandboxImage } from "./sandbox-image.js";

type Files = Record<string, File>;
type FileAreaSystem = BaseSystem & OriginalsSystem & Readonly<{ pauseTag?: PauseTagSource }>;

/** Returns a declaration of the file as it is now. Its state is unspecified if it cannot be declared, as for a link. */
async function recordFile(system: FileAreaSystem, path: string, declared: File): Promise<File> {
  if (hasOnlyAttributes(declared)) {
    const { type, mode, owner, group } = (await system.open(pathsBackend).observe(path)) ?? {};
    return File.fromPartial(type === "file" ? { state: Presence.PRESENT, mode, owner, group } : {});
  }

  const reactions = { restart: declared.restart, reload: declared.reload };
  const { type } = await system.files.observe(path);
  // A file that is only edited is somebody else's, and may be made by a package after this.
  if (type === "missing")
    return File.fromPartial(isEditedFile(declared) ? {} : { state: Presence.ABSENT, ...reactions });

  const original = type === "file" ? await system.files.original(path) : undefined;
  if (original)
    return File.fromPartial({ ...original, state: Presence.PRESENT, mode: formatMode(original.mode), ...reactions });
  if (type !== "other") await keepOriginal(system, path, reactions);
  return File.fromPartial(reactions);
}

async function recordFiles(system: FileAreaSystem, declared: Files, recorded: Files): Promise<Files> {
  const files = { ...recorded };
  for (const [path, file] of Object.entries(declared)) {
    const earlier = entryOf(recorded, path);
    if (earlier === undefined) {
      files[path] = await recordFile(system, path, file);
    } else if (hasOnlyAttributes(earlier) && !hasOnlyAttributes(file)) {
      // The text is about to be changed for the first time, but the attributes may have been changed already.
      const { mode, owner, group } = earlier;
      files[path] = { ...(await recordFile(system, path, file)), mode, owner, group };
    }
  }
  return files;
}

function restoreFiles(_system: FileAreaSystem, declared: Files, recorded: Files, { services }: HostProfileSpec): Files {
  const files: Files = {};
  for (const [path, file] of Object.entries(recorded)) {
    if (file.state === Presence.UNSPECIFIED) continue;
    // A service that is about to stop is not restarted, and its check is not run on files that are going away.
    const staysUp = (unit: string): boolean => services[unit]?.state !== ServiceState.STOPPED;
    files[path] = { ...file, restart: file.restart.filter(staysUp), reload: file.reload.filter(staysUp) };
  }
  return { ...files, ...declared };
}

function guardedFilesDriver(system: FileAreaSystem): Driver {
  const driver = withEdits(withSshdPortGuard(filesDriver(system), system), system);
  return system.pauseTag ? withSandboxImage(driver, system.files, system.pauseTag) : driver;
}

export const filesArea: HostArea<Files, FileAreaSystem> = {
  pipeline: "software",
  createDrivers: (system) => [
    registriesDriver(system),
    proxyMigrationDriver(system),
    originalsDriver(system),
    secretFilesDriver(system),
    guardedFilesDriver(system),
    attributesDriver(system.open(pathsBackend)),
  ],
  onFailedTrial: "revert",
  baseline: { record: recordFiles, restore: restoreFiles },
  leftovers: (declared, notes) => ({ file: [...presentKeys(declared), ...allOwnPaths(notes)] }),
};
