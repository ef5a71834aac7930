import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Step } from "../driver.js";
import type { FileStore } from "./file-store.js";
import type { Notes } from "./notes.js";
import { type OwnFile, ownFileSteps } from "./own-files.js";
import type { ServiceManager } from "./service-manager.js";

export const UNIT_FOLDER = "/etc/systemd/system";

/** Returns a unit's file, and a drop-in that runs it at each boot. Unlike a link, both are files whose drift shows. */
export function bootUnit(name: string, text: string): OwnFile[] {
  return [
    { path: `${UNIT_FOLDER}/${name}.service`, content: OWN_FILE_HEADER + text },
    {
      path: `${UNIT_FOLDER}/sysinit.target.d/${name}.conf`,
      content: `${OWN_FILE_HEADER}[Unit]\nWants=${name}.service\n`,
    },
  ];
}

/** Like `ownFileSteps`, for files that systemd reads. The last step also has systemd reload them. */
export async function unitFileSteps(
  system: Readonly<{ files: FileStore; notes: Notes; services: ServiceManager }>,
  area: string,
  wanted: readonly OwnFile[],
): Promise<Step[]> {
  const steps = await ownFileSteps(system, area, system.services.available() ? wanted : []);
  const last = steps.at(-1);
  if (last === undefined) return steps;

  const applyAndReload: Step["apply"] = async (allowed) => {
    await last.apply(allowed);
    await system.services.reload();
  };
  return steps.with(-1, { ...last, apply: applyAndReload });
}
