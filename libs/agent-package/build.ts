// Describes the agent's .deb and .rpm packages.
import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import { packageFile } from "../base/package-files.js";
import { AGENT_LINKS, AGENT_PATHS, AGENT_UNIT, AGENT_UNIT_TEXT } from "./layout.js";
import { inspectNode } from "./portable-node.js";
import {
  buildSystemPackage,
  ifSystemd,
  onlyOn,
  type PackagedFile,
  type PackageFormat,
  type SystemPackage,
} from "./system-package.js";

const REMOVE_FETCHED_NODES = `rm -rf ${AGENT_PATHS.nodeDropIn} ${AGENT_PATHS.fetchedNodes}`;
/** A build or a Node that the agent fetched for itself would hide the one in the package. */
const AFTER_INSTALL = `rm -f ${AGENT_PATHS.state}/build.json
${REMOVE_FETCHED_NODES}
${ifSystemd("systemctl daemon-reload", `systemctl enable --quiet ${AGENT_UNIT}`, `systemctl restart ${AGENT_UNIT}`)}`;
const BEFORE_REMOVAL = `${ifSystemd(`systemctl disable --quiet --now ${AGENT_UNIT}`)}
${REMOVE_FETCHED_NODES}
${AGENT_PATHS.launcher} host leftovers || true`;
/** A purge removes the agent's key and the states that hold Secrets. The notes stay, as they record what oakum owns. */
const PURGED_STATE = ["identity.json", "*.binpb", "build.json", "builds", "operations"];
const AFTER_PURGE = `rm -rf ${AGENT_PATHS.settings} ${PURGED_STATE.map((name) => `${AGENT_PATHS.state}/${name}`).join(" ")}`;

/** Reads the agent's own files, each with its path on a host. Node is not among them. */
export async function agentFiles(): Promise<PackagedFile[]> {
  return [
    { path: AGENT_PATHS.launcher, content: await readFile(packageFile("dist/oakum-launch.cjs")), mode: 0o755 },
    { path: AGENT_PATHS.bundle, content: await readFile(packageFile("dist/oakum-agent.cjs")), mode: 0o644 },
    { path: AGENT_PATHS.unit, content: AGENT_UNIT_TEXT, mode: 0o644 },
  ];
}

/**
 * Packs the agent with the given Node, so that a host needs none of its own. A Node that hosts cannot run is refused.
 */
export async function buildAgentPackage(format: PackageFormat, node: string, destination: string): Promise<void> {
  const inBothFormats = { depends: [], recommends: ["nftables"], links: AGENT_LINKS };
  const contents: SystemPackage = {
    name: "oakum-agent",
    summary: "Keeps this host in the state that oakum declares",
    node: { ...(await inspectNode(node)), source: node, path: AGENT_PATHS.node },
    folders: [dirname(AGENT_PATHS.node), dirname(AGENT_PATHS.launcher)],
    files: await agentFiles(),
    deb: {
      ...inBothFormats,
      scripts: {
        postinst: onlyOn("configure", AFTER_INSTALL),
        prerm: onlyOn("remove", BEFORE_REMOVAL),
        postrm: onlyOn("purge", AFTER_PURGE),
      },
    },
    rpm: {
      ...inBothFormats,
      scripts: { post: AFTER_INSTALL, preun: onlyOn("0", BEFORE_REMOVAL), postun: onlyOn("0", AFTER_PURGE) },
    },
  };
  await buildSystemPackage(format, contents, destination);
}
