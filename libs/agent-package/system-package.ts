// Makes a .deb or an .rpm of a program and its Node. The agent's package and the server's are both made here.
import { chmod, copyFile, mkdir, mkdtemp, open, readdir, rename, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { messageOf, UsageError } from "../base/errors.js";
import { release } from "../base/package-files.js";
import { findProgram, run } from "../base/programs.js";
import { quote } from "../base/text.js";
import type { PortableNode } from "./portable-node.js";

const FORMATS = ["deb", "rpm"] as const;
export type PackageFormat = (typeof FORMATS)[number];

export type PackagedFile = Readonly<{ path: string; content: Buffer | string; mode: number }>;

/** What differs between the formats. The scripts are named as the format names them, such as `postinst` or `post`. */
export type FormatDetails = Readonly<{
  /** The packages that it needs, besides the libraries of its Node. */
  depends: readonly string[];
  recommends: readonly string[];
  scripts: Readonly<Record<string, string>>;
  /** Symbolic links and their targets. */
  links: Readonly<Record<string, string>>;
}>;

/** Every path is the one on the installed system. */
export type SystemPackage = Readonly<{
  name: string;
  summary: string;
  /** Tells apart the packages of one release of oakum. */
  revision?: string;
  /** The Node to pack. `source` is its program on this machine. */
  node: PortableNode & Readonly<{ source: string; path: string }>;
  /** The folders that hold only this package's files. */
  folders: readonly string[];
  files: readonly PackagedFile[];
  /** Further files of this machine to copy into those folders, by the path that they get. */
  copies?: ReadonlyMap<string, string>;
  /** A file for root alone, whose edits survive an upgrade. */
  settings?: Readonly<{ path: string; content: string }>;
}> &
  Readonly<Record<PackageFormat, FormatDetails>>;

/** For each format, the program that builds it and the package to install for that program. */
const BUILD_TOOLS: Readonly<Record<PackageFormat, Readonly<{ tool: string; provider: string }>>> = {
  deb: { tool: "dpkg-deb", provider: "dpkg" },
  rpm: { tool: "rpmbuild", provider: "rpm (on Debian) or rpm-build" },
};

export function packageFormatOf(file: string): PackageFormat {
  const format = FORMATS.find((extension) => file.endsWith(`.${extension}`));
  if (format) return format;
  throw new UsageError(`${quote(file)} ends in neither .deb nor .rpm; the ending picks the format`);
}

/** In both formats, `~` makes a pre-release sort before its release. */
const packageVersion = (): string => release().replace("-", "~");

async function writeUnder(root: string, { path, content, mode }: PackagedFile): Promise<void> {
  const target = await makeFolderFor(join(root, path));
  await writeFile(target, content);
  await chmod(target, mode);
}

/** Resolves to the same path, once its folder exists. */
async function makeFolderFor(path: string): Promise<string> {
  await mkdir(dirname(path), { recursive: true });
  return path;
}

/** Lays the package's files out below `root`. */
async function stage(root: string, contents: SystemPackage, format: PackageFormat): Promise<void> {
  const { node, files, copies = [], settings } = contents;
  await copyFile(node.source, await makeFolderFor(join(root, node.path)));
  await chmod(join(root, node.path), 0o755);
  for (const file of files) await writeUnder(root, file);
  for (const [path, source] of copies) await copyFile(source, await makeFolderFor(join(root, path)));
  for (const [path, target] of Object.entries(contents[format].links)) {
    await symlink(target, await makeFolderFor(join(root, path)));
  }
  if (settings) await writeUnder(root, { ...settings, mode: 0o600 });

  // The modes must depend neither on this process's umask nor on who may read the originals.
  await run(["chmod", "-R", "u+w,a+rX,go-w,a-s", root]);
  if (settings) await chmod(join(root, settings.path), 0o600);
}

async function buildDeb(work: string, contents: SystemPackage): Promise<string> {
  const { name, summary, revision, node, settings, deb } = contents;
  const usedKiB = Number.parseInt(await run(["du", "-sk", "root"], { cwd: work }), 10);
  const fields = {
    Package: name,
    Version: revision ? `${packageVersion()}-${revision}` : packageVersion(),
    Architecture: node.architecture.deb,
    Maintainer: "oakum",
    "Installed-Size": String(usedKiB),
    Depends: [...node.dependencies.deb, ...deb.depends].join(", "),
    Recommends: deb.recommends.join(", "),
    Description: summary,
  };
  const presentFields = Object.entries(fields).filter(([, value]) => value !== "");
  const control = presentFields.map(([field, value]) => `${field}: ${value}\n`).join("");

  const folder = join(work, "root/DEBIAN");
  await writeUnder(folder, { path: "control", content: control, mode: 0o644 });
  await chmod(folder, 0o755);
  if (settings) await writeUnder(folder, { path: "conffiles", content: `${settings.path}\n`, mode: 0o644 });
  for (const [path, body] of Object.entries(deb.scripts)) {
    await writeUnder(folder, { path, content: `#!/bin/sh\nset -e\n${body}\n`, mode: 0o755 });
  }
  await run(["dpkg-deb", "--root-owner-group", "-Zgzip", "-z3", "--build", "root", "built.deb"], { cwd: work });
  return "built.deb";
}

/** Lists the entries of a spec's `%files`. A folder stands for everything in it. */
function rpmFileList({ node, folders, files, settings, rpm }: SystemPackage): string[] {
  const paths = [node.path, ...files.map(({ path }) => path), ...Object.keys(rpm.links)];
  const elsewhere = paths.filter((path) => !folders.some((folder) => path.startsWith(`${folder}/`)));
  const settingsEntries = settings ? [`%dir ${dirname(settings.path)}`, `%config(noreplace) ${settings.path}`] : [];
  return [...folders, ...elsewhere, ...settingsEntries];
}

function rpmSpec(contents: SystemPackage): string {
  const { name, summary, revision = "1", node, rpm } = contents;
  const relations = [
    ...[...node.dependencies.rpm, ...rpm.depends].map((other) => `Requires: ${other}`),
    ...rpm.recommends.map((other) => `Recommends: ${other}`),
  ];
  // rpmbuild expands macros in scripts too.
  const scripts = Object.entries(rpm.scripts).map(([section, body]) => `%${section}\n${body.replaceAll("%", "%%")}`);
  return `Name: ${name}
Version: ${packageVersion()}
Release: ${revision}
Summary: ${summary}
License: Apache-2.0
AutoReqProv: no
${relations.join("\n")}
%define _binary_payload w3.gzdio
%define _build_id_links none
%define __os_install_post %{nil}
%description
${summary}
%install
cp -a ../root/. "$RPM_BUILD_ROOT"
${scripts.join("\n")}
%files
%defattr(-,root,root,755)
${rpmFileList(contents).join("\n")}
`;
}

async function buildRpm(work: string, contents: SystemPackage): Promise<string> {
  const architecture = contents.node.architecture.rpm;
  await writeFile(join(work, "package.spec"), rpmSpec(contents));

  // The folder is named through /proc, because rpmbuild puts its name into shell scripts unquoted.
  const folder = await open(work);
  try {
    const topDir = `_topdir /proc/${process.pid}/fd/${folder.fd}`;
    await run(["rpmbuild", "-bb", "--quiet", `--target=${architecture}`, "--define", topDir, "package.spec"], {
      cwd: work,
    });
  } finally {
    await folder.close();
  }
  const [fileName = ""] = await readdir(join(work, "RPMS", architecture));
  return join("RPMS", architecture, fileName);
}

/** Writes the package to `destination`, which never holds half of one. */
export async function buildSystemPackage(
  format: PackageFormat,
  contents: SystemPackage,
  destination: string,
): Promise<void> {
  const { tool, provider } = BUILD_TOOLS[format];
  if (!findProgram(tool)) throw new Error(`making a .${format} needs ${tool}; install ${provider}`);

  const folder = dirname(resolve(destination));
  const work = await mkdtemp(join(folder, ".oakum-")).catch((cause: unknown) => {
    throw new Error(`cannot write into ${folder}: ${messageOf(cause)}; choose another folder`, { cause });
  });
  try {
    await stage(join(work, "root"), contents, format);
    const built = format === "deb" ? await buildDeb(work, contents) : await buildRpm(work, contents);
    await rename(join(work, built), destination);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

/** dpkg and rpm run each script on several occasions, and tell them apart by its first argument. */
export const onlyOn = (occasion: string, script: string): string => `[ "$1" = ${occasion} ] || exit 0\n${script}`;

/** Returns a script that runs the commands only if systemd is running, which it is not while an image is built. */
export const ifSystemd = (...commands: string[]): string =>
  `if [ -d /run/systemd/system ]; then ${commands.join("; ")}; fi`;
