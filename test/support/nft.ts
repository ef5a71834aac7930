import { readdirSync } from "node:fs";
import { join } from "node:path";
import { findProgram, tryRun } from "../../libs/base/programs.js";
import { unpackPackages } from "./tools.js";

const PACKAGES = ["nftables", "libnftables1", "libnftnl11", "libjansson4", "libedit2", "libxtables12", "libmnl0"];

/**
 * Finds nft on the PATH, or else unpacks it from Debian's packages, so that its service is never installed.
 * Resolves to `{ path, env }` or `{ obstacle }`.
 */
async function nftTool() {
  const installed = findProgram("nft");
  if (installed) return { path: installed, env: {} };
  if (!findProgram("apt-get")) return { obstacle: "nft is not installed, and there is no apt to fetch it with" };
  const folder = await unpackPackages(PACKAGES);
  const path = join(folder, "usr/sbin/nft");
  const libraries = join(folder, "usr/lib");
  const libraryFolders = readdirSync(libraries).map((name) => join(libraries, name));
  return { path, env: { LD_LIBRARY_PATH: libraryFolders.join(":") } };
}

/** Like `nftTool`, for a test that runs nft in network namespaces of its own. */
export async function nftInNamespaces() {
  const result = await tryRun(["unshare", "--net", "true"]).catch(() => undefined);
  return result?.code === 0 ? nftTool() : { obstacle: "network namespaces cannot be made here" };
}
