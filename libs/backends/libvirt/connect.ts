import type { LibvirtSettings } from "../../api/index.js";
import { sha256 } from "../../base/digest.js";
import { ConsoleLogs } from "./console-logs.js";
import { FolderPool } from "./storage.js";
import { Virsh } from "./virsh.js";

/** Under SELinux, the system's daemon may write logs only here. */
const SYSTEM_LOG_FOLDER = "/var/log/libvirt";
/** Matches the URI of a daemon that runs as an ordinary user, and so cannot write to the system's folder. */
const SESSION_URI = /\/session(\?|$)/;

export type LibvirtConnection = Readonly<{ virsh: Virsh; pool: FolderPool; consoles: ConsoleLogs }>;

/** Returns the means to work on one owner's things at a daemon, until the signal aborts. */
export function connect({ uri, folder }: LibvirtSettings, owner: string, signal: AbortSignal): LibvirtConnection {
  const virsh = new Virsh(uri, signal);
  // A volume cannot carry a tag, so each owner has its own pools, named by a digest of the owner.
  const poolName = `oakum-${sha256(owner).slice(0, 32)}`;
  const logFolder = SESSION_URI.test(uri) ? folder : SYSTEM_LOG_FOLDER;
  return {
    virsh,
    pool: new FolderPool(virsh, poolName, folder),
    consoles: new ConsoleLogs(new FolderPool(virsh, `${poolName}-consoles`, logFolder)),
  };
}
