import type { LibvirtSettings } from "../../api/index.js";
import { OwnerPool } from "./storage.js";
import { Virsh } from "./virsh.js";

/** Returns the means to work on one owner's things at a daemon, until the signal aborts. */
export function connect(
  settings: LibvirtSettings,
  owner: string,
  signal: AbortSignal,
): Readonly<{ virsh: Virsh; pool: OwnerPool }> {
  const virsh = new Virsh(settings.uri, signal);
  return { virsh, pool: new OwnerPool(virsh, owner, settings.folder) };
}
