// Builds the agent's .deb and .rpm packages.
import {
  chmod,
  copyFile,
  mkdir,
  mkdtemp,
  open,
  readdir,
  readFile,
  rename,
  rm,
  symlink,
  writeFile,
} from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { packageFile, release } from "../base/package-files.js";
import { findProgram, run } from "../base/programs.js";
import { AGENT_LINKS, AGENT_PATHS, AGENT_UNIT, AGENT_UNIT_TEXT } from "./layout.js";
import { inspectNode, type PortableNode } from "./portable-node.js";

export type AgentPackageFormat = "deb" | "rpm";

/** For each format, the program that builds it and the package to install for that program. */
const BUILD_TOOLS: Readonly<Record<AgentPackageFormat, Readonly<{ tool: string; provider: string }>>> = {
  deb: { tool: "dpkg-deb", provider: "dpkg" },
  rpm: { tool: "rpmbuild", provider: "rpm (on Debian) or rpm-build" },
};

const SUMMARY = "Keeps this host in the state that oakum declares";

const ifSystemd = (...commands: string[]): string => `if [ -d /run/systemd/system ]; then ${commands.join("; ")}; fi`;
const REMOVE_FETCHED_NODES = `rm -rf ${AGENT_PATHS.nodeDropIn} ${AGENT_PATHS.fetchedNodes}`;
/** A build or a Node that the agent fetched for itself would hide the one in the package. */
const AFTER_INSTALL = `rm -f ${AGENT_PATHS.state}/build.json
${REMOVE_FETCHED_NODES}
${ifSystemd("systemctl daemon-reload", `systemctl enable --quiet ${AGENT_UNIT}`, `systemctl restart ${AGENT_UNIT}`)}`;
const BEFORE_REMOVAL = `${ifSystemd(`systemctl disable --quiet --now ${AGENT_UNIT}`)}
${REMOVE_FETCHED_NODES}
${AGENT_PATHS.command} host leftovers || true`;
/** A purge removes the agent's key and the states that hold Secrets. The notes stay, as they record what oakum owns. */
const PURGED_STATE = ["identity.json", "*.binpb", "build.json", "builds", "operations"];
const AFTER_PURGE = `rm -rf ${AGENT_PATHS.settings} ${PURGED_STATE.map((name) => `${AGENT_PATHS.state}/${name}`).join(" ")}`;

/** Reads the agent's own files, each with its path on a host. Node is not among them. */
export async function agentFiles(): Promise<{ path: string; content: Buffer | string; mode: number }[]> {
  return [
    { path: AGENT_PATHS.launcher, content: await readFile(packageFile("dist/oakum-launch.cjs")), mode: 0o755 },
    { path: AGENT_PATHS.bundle, content: await readFile(packageFile("dist/oakum-agent.cjs")), mode: 0o644 },
    { path: AGENT_PATHS.unit, content: AGENT_UNIT_TEXT, mode: 0o644 },
  ];
}

async function writeWithMode(path: string, content: Buffer | string, mode: number): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, content);
  await chmod(path, mode);
}

/** Lays the package's files out below `root`, and resolves to their paths on a host. */
async function stage(root: string, node: string): Promise<string[]> {
  const files = await agentFiles();
  for (const { path, content, mode } of files) await writeWithMode(join(root, path), content, mode);
  await mkdir(join(root, dirname(AGENT_PATHS.node)), { recursive: true });
  await copyFile(node, join(root, AGENT_PATHS.node));
  await chmod(join(root, AGENT_PATHS.node), 0o755);
  await mkdir(join(root, dirname(AGENT_PATHS.command)));
  for (const [path, target] of Object.entries(AGENT_LINKS)) await symlink(target, join(root, path));
  return [...files.map(({ path }) => path), AGENT_PATHS.node, ...Object.keys(AGENT_LINKS)];
}

async function buildDeb(work: string, version: string, node: PortableNode): Promise<string> {
  const fields = {
    Package: "oakum-agent",
    Version: version,
    Architecture: node.architecture.deb,
    Maintainer: "oakum",
    Depends: node.dependencies.deb.join(", "),
    Recommends: "nftables",
    Description: SUMMARY,
  };
  const presentFields = Object.entries(fields).filter(([, value]) => value !== "");
  const control = presentFields.map(([name, value]) => `${name}: ${value}\n`).join("");
  await writeWithMode(join(work, "root/DEBIAN/control"), control, 0o644);

  // dpkg runs each script on several occasions, and names the occasion in the first argument.
  const scripts = {
    postinst: ["configure", AFTER_INSTALL],
    prerm: ["remove", BEFORE_REMOVAL],
    postrm: ["purge", AFTER_PURGE],
  };
  for (const [name, [when, body]] of Object.entries(scripts)) {
    await writeWithMode(
      join(work, "root/DEBIAN", name),
      `#!/bin/sh\nset -e\n[ "$1" = ${when} ] || exit 0\n${body}\n`,
      0o755,
    );
  }
  await run(["chmod", "-R", "a+rX,go-w", "root"], { cwd: work });
  await run(["dpkg-deb", "--root-owner-group", "-Zgzip", "-z3", "--build", "root", "agent.deb"], { cwd: work });
  return "agent.deb";
}

async function buildRpm(work: string, version: string, node: PortableNode, paths: string[]): Promise<string> {
  const architecture = node.architecture.rpm;
  const spec = `Name: oakum-agent
Version: ${version}
Release: 1
Summary: ${SUMMARY}
License: Apache-2.0
AutoReqProv: no
${node.dependencies.rpm.map((name) => `Requires: ${name}`).join("\n")}
Recommends: nftables
%define _binary_payload w3.gzdio
%define _build_id_links none
%define __os_install_post %{nil}
%description
${SUMMARY}
%install
cp -a ../root/. "$RPM_BUILD_ROOT"
%post
${AFTER_INSTALL}
%preun
[ "$1" = 0 ] || exit 0
${BEFORE_REMOVAL}
%postun
[ "$1" = 0 ] || exit 0
${AFTER_PURGE}
%files
%defattr(-,root,root,755)
%dir ${dirname(AGENT_PATHS.node)}
%dir ${dirname(AGENT_PATHS.launcher)}
${paths.join("\n")}
`;
  await writeFile(join(work, "agent.spec"), spec);

  // The folder is named through /proc, because rpmbuild puts its name into shell scripts unquoted.
  const folder = await open(work);
  try {
    const topDir = `_topdir /proc/${process.pid}/fd/${folder.fd}`;
    await run(["rpmbuild", "-bb", "--quiet", `--target=${architecture}`, "--define", topDir, "agent.spec"], {
      cwd: work,
    });
  } finally {
    await folder.close();
  }
  const [fileName = ""] = await readdir(join(work, "RPMS", architecture));
  return join("RPMS", architecture, fileName);
}

/**
 * Packs the agent with the given Node, so that a host needs none of its own. A Node that hosts cannot run is refused.
 */
export async function buildAgentPackage(format: AgentPackageFormat, node: string, destination: string): Promise<void> {
  const { tool, provider } = BUILD_TOOLS[format];
  if (!findProgram(tool)) throw new Error(`making a .${format} needs ${tool}; install ${provider}`);
  const portable = await inspectNode(node);
  // In both formats, `~` makes a pre-release sort before its release.
  const version = release().replace("-", "~");
  const work = await mkdtemp(join(dirname(resolve(destination)), ".oakum-"));
  try {
    const paths = await stage(join(work, "root"), node);
    const built =
      format === "deb" ? await buildDeb(work, version, portable) : await buildRpm(work, version, portable, paths);
    await rename(join(work, built), destination);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
