// Describes the server's .deb and .rpm packages.
import { dirname } from "node:path";
import { AGENT_PATHS } from "../agent-package/layout.js";
import { inspectNode } from "../agent-package/portable-node.js";
import { buildSystemPackage, type PackageFormat, type SystemPackage } from "../agent-package/system-package.js";
import { packageFile } from "../base/package-files.js";
import { DEB_SCRIPTS, RPM_SCRIPTS } from "./install-scripts.js";
import { SERVER_PATHS } from "./layout.js";
import { collectRuntimeFiles } from "./runtime-files.js";
import { DEFAULT_SETTINGS, SERVICE_FILES } from "./service-files.js";

/** The unit's sandbox needs this release, and before 246 systemd could miss the message that the server is ready. */
const OLDEST_SYSTEMD = 247;
const OLDEST_POSTGRES = 14;

/** Packs this installation of oakum with the given Node. The packaged server hands that same Node on to its hosts. */
export async function buildServerPackage(format: PackageFormat, node: string, destination: string): Promise<void> {
  const portable = await inspectNode(node);
  const contents: SystemPackage = {
    name: "oakum-server",
    summary: "Keeps Kubernetes clusters and fleets of Linux machines in a declared state",
    // The same release of oakum with a newer Node must count as an upgrade.
    revision: `1.node${portable.version}`,
    node: { ...portable, source: node, path: SERVER_PATHS.node },
    folders: [dirname(SERVER_PATHS.node), SERVER_PATHS.program],
    files: SERVICE_FILES,
    copies: await collectRuntimeFiles(packageFile("."), SERVER_PATHS.program),
    settings: { path: SERVER_PATHS.settings, content: DEFAULT_SETTINGS },
    // A GitSource needs git, the static provider needs ssh, and the hub packs the agent for both families of hosts.
    deb: {
      depends: [`postgresql (>= ${OLDEST_POSTGRES})`, `systemd (>= ${OLDEST_SYSTEMD})`],
      recommends: ["ca-certificates", "git", "openssh-client", "rpm"],
      scripts: DEB_SCRIPTS,
      links: { [AGENT_PATHS.command]: SERVER_PATHS.launcher },
    },
    rpm: {
      depends: [
        `postgresql-server >= ${OLDEST_POSTGRES}`,
        `systemd >= ${OLDEST_SYSTEMD}`,
        "findutils",
        "rpm-build",
        "util-linux",
      ],
      recommends: ["ca-certificates", "git-core", "openssh-clients", "dpkg"],
      scripts: RPM_SCRIPTS,
      links: {},
    },
  };
  await buildSystemPackage(format, contents, destination);
}
