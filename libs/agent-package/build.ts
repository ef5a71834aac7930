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

export type PackageFormat = "deb" | "rpm";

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
/** The key, and the states with Secrets in them. The notes stay, as they say what is oakum's. */
const AFTER_PURGE = `rm -rf ${AGENT_PATHS.settings} ${["identity.json", "*.binpb", "build.json", "builds", "operations"].map((name) => `${AGENT_PATHS.state}/${name}`).join(" ")}`;

/** The agent's own files, by their paths on a host. Node comes beside them. */
export async function agentFiles(): Promise<{ path: string; content: Buffer | string; mode: number }[]> {
  return [
    { path: AGENT_PATHS.launcher, content: await readFile(packageFile("dist/oakum-launch.cjs")), mode: 0o755 },
    { path: AGENT_PATHS.bundle, content: await readFile(packageFile("dist/oakum-agent.cjs")), mode: 0o644 },
    { path: AGENT_PATHS.unit, content: AGENT_UNIT_TEXT, mode: 0o644 },
  ];
}

async function put(path: string, content: Buffer | string, mode: number): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, content);
  await chmod(path, mode);
}

async function stage(root: string, node: string): Promise<string[]> {
  const files = await agentFiles();
  for (const { path, content, mode } of files) await put(join(root, path), content, mode);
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
  const control = Object.entries(fields).filter(([, value]) => value !== "");
  await put(join(work, "root/DEBIAN/control"), control.map((field) => `${field.join(": ")}\n`).join(""), 0o644);
  const scripts = {
    postinst: ["configure", AFTER_INSTALL],
    prerm: ["remove", BEFORE_REMOVAL],
    postrm: ["purge", AFTER_PURGE],
  };
  for (const [name, [when, body]] of Object.entries(scripts)) {
    await put(join(work, "root/DEBIAN", name), `#!/bin/sh\nset -e\n[ "$1" = ${when} ] || exit 0\n${body}\n`, 0o755);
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
  // By way of /proc, because rpmbuild puts the folder's name into shell scripts unquoted.
  const folder = await open(work);
  const top = `_topdir /proc/${process.pid}/fd/${folder.fd}`;
  await run(["rpmbuild", "-bb", "--quiet", `--target=${architecture}`, "--define", top, "agent.spec"], {
    cwd: work,
  }).finally(() => folder.close());
  return join("RPMS", architecture, (await readdir(join(work, "RPMS", architecture)))[0] ?? "");
}

/** Packs the agent with the given Node, so that a host needs none of its own. One that hosts cannot run is refused. */
export async function buildAgentPackage(format: PackageFormat, node: string, destination: string): Promise<void> {
  const [tool, provider] = format === "deb" ? ["dpkg-deb", "dpkg"] : ["rpmbuild", "rpm (on Debian) or rpm-build"];
  if (!findProgram(tool)) throw new Error(`making a .${format} needs ${tool}; install ${provider}`);
  const portable = await inspectNode(node);
  // To both, `~` is what sorts before the release.
  const version = release().replace("-", "~");
  const work = await mkdtemp(join(dirname(resolve(destination)), ".oakum-"));
  try {
    const paths = await stage(join(work, "root"), node);
    const built = await (format === "deb"
      ? buildDeb(work, version, portable)
      : buildRpm(work, version, portable, paths));
    await rename(join(work, built), destination);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
