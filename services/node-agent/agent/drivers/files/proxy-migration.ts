import { Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import {
  environmentFile,
  PROXIED_UNITS,
  type ProxyVariables,
  parseInlineProxyDropIn,
  proxyDropIn,
  proxyDropInPath,
  proxyVariablesPath,
} from "../../../../../libs/model/profile/proxy-files.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../host/file-store.js";
import type { ServiceManager } from "../host/service-manager.js";

/**
 * Moves the proxy's variables out of the drop-ins that release 0.1 wrote. The values stay the same, so the services
 * need no restart, which the files driver would give them for a changed file.
 */
export function proxyMigrationDriver(system: Readonly<{ files: FileStore; services: ServiceManager }>): Driver {
  const { files, services } = system;

  function writePrivately(path: string, text: string): Promise<void> {
    return files.write(path, { content: OWN_FILE_HEADER + text, mode: 0o600, owner: "", group: "" });
  }

  function moveStep(unit: string, variables: ProxyVariables): Step {
    async function apply(): Promise<void> {
      await writePrivately(proxyVariablesPath(unit), environmentFile(variables));
      await writePrivately(proxyDropInPath(unit), proxyDropIn(unit));
      await services.reload();
    }
    return { action: "move", target: proxyDropInPath(unit), detail: "the proxy's variables", quiet: true, apply };
  }

  return {
    area: "file",
    async plan({ state }): Promise<DriverPlan> {
      const steps: Step[] = [];
      for (const unit of PROXIED_UNITS) {
        if (entryOf(state.files, proxyVariablesPath(unit))?.state !== Presence.PRESENT) continue;
        const dropIn = await files.read(proxyDropInPath(unit));
        const variables = parseInlineProxyDropIn(dropIn?.toString() ?? "");
        if (Object.keys(variables).length > 0) steps.push(moveStep(unit, variables));
      }
      return { steps };
    },
  };
}
