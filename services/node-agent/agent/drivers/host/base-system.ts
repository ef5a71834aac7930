import type { OpenBackend } from "./backend.js";
import type { FileStore } from "./file-store.js";
import type { Kernel } from "./kernel.js";
import type { Notes } from "./notes.js";
import type { PackageManager } from "./package-manager.js";
import type { ServiceManager } from "./service-manager.js";

/** The parts of a host, real or simulated, that any driver may use. */
export type BaseSystem = Readonly<{
  packages: PackageManager;
  files: FileStore;
  services: ServiceManager;
  kernel: Kernel;
  notes: Notes;
  open: OpenBackend;
}>;
