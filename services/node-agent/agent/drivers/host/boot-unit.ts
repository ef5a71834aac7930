import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Step } from "../driver.js";
import type { FileStore } from "./file-store.js";
import type { Notes } from "./notes.js";
import { type OwnFile, ownFileSteps } from "./own-files.js";
import type { ServiceManager } from "./service-manager.js";

export const UNIT_FOLDER = "/etc/systemd/system";

/** A unit of oakum's own, and a drop-in that has it run at each boot. Both are plain files, so drift in them shows. */
export function bootUnit(name: string, text: string): OwnFile[] {
  return [
    { path: `${UNIT_FOLDER}/${name}.service`, content: OWN_FILE_HEADER + text },
    {
      path: `${UNIT_FOLDER}/sysinit.target.d/${name}.conf`,
      content: `${OWN_FILE_HEADER}[Unit]\nWants=${name}.service\n`,
    },
  ];
}

/** As ownFileSteps, for files that systemd reads. */
export async function unitFileSteps(
  system: Readonly<{ files: FileStore; notes: Notes; services: ServiceManager }>,
  area: string,
  wanted: readonly OwnFile[],
): Promise<Step[]> {
  const steps = await ownFileSteps(system, area, system.services.available() ? wanted : []);
  return steps.map((step) =>
    step === steps.at(-1)
      ? { ...step, apply: (going) => step.apply(going).then(() => system.services.reload()) }
      : step,
  );
}
