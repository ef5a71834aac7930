// Finds flags and mounts that name a file which the imported class does not make. A component does not start without
// it.
import { posix } from "node:path";
import type { Bootstrap, ClusterClassSpec, Component } from "../../libs/api/index.js";
import { parsePointer } from "../../libs/model/cluster/json-pointer.js";
import { childPath } from "../../libs/model/manifest/field.js";
import type { ConvertedClass } from "./cluster-class.js";

/** `path` is the setting's place in the class, and `file` the path on the host. */
type FileUse = Readonly<{ path: string; file: string; isNeededAtStart: boolean }>;

/** `wasDeclared` is whether the user's files make the file, in a way that was left out. */
export type MissingFile = FileUse & Readonly<{ wasDeclared: boolean }>;

const COMPONENTS = ["apiServer", "controllerManager", "scheduler", "etcd"] as const;
/** Matches the name of a flag whose file must exist when the component starts. */
const READS_FILE = /(config|conf|(?<!log)-file|-cafile|-certfile|-keyfile)$/;
/** The files that kubeadm makes, and those that every host has. */
const ALWAYS_THERE =
  /^\/etc\/kubernetes(\/[a-z-]+\.conf|\/pki(\/etcd)?(\/(ca|sa|server|peer|apiserver.*|front-proxy.*)\.\w+)?)?$|^\/(etc\/ssl|etc\/resolv\.conf|run\/systemd|var\/lib\/kubelet|var\/log$)/;

const isWithin = (path: string, folder: string): boolean => path === folder || path.startsWith(`${folder}/`);
const trimmed = (path: string): string => path.replace(/\/$/, "");

function usesByFlags(
  flags: Readonly<Record<string, string>>,
  path: string,
  mounts: Component["extraVolumes"],
): FileUse[] {
  return Object.entries(flags)
    .filter(([, value]) => value.startsWith("/"))
    .map(([name, value]) => {
      const mount = mounts.find(({ mountPath }) => isWithin(value, trimmed(mountPath)));
      const file = mount ? posix.join(mount.hostPath, posix.relative(mount.mountPath, value)) : value;
      return { path: childPath(path, name), file: trimmed(file), isNeededAtStart: READS_FILE.test(name) };
    });
}

/** Flags are listed before mounts. Once a mount has been left out, a flag's file on the host can no longer be found. */
function usesIn(bootstrap: Bootstrap, path: string): FileUse[] {
  const uses = usesByFlags(bootstrap.kubeletExtraArgs, `${path}.kubeletExtraArgs`, []);
  for (const name of COMPONENTS) {
    const { extraArgs = {}, extraVolumes = [] } = bootstrap[name] ?? {};
    uses.push(...usesByFlags(extraArgs, `${path}.${name}.extraArgs`, extraVolumes));
    for (const [index, { hostPath, pathType }] of extraVolumes.entries()) {
      const isNeededAtStart = pathType !== "" && !pathType.endsWith("OrCreate");
      uses.push({ path: `${path}.${name}.extraVolumes[${index}]`, file: trimmed(hostPath), isNeededAtStart });
    }
  }
  return uses;
}

function pathsIn(value: unknown): string[] {
  return JSON.stringify(value ?? "").match(/(?<![\w/])\/[\w./@-]+/g) ?? [];
}

/** Lists the files that the user's templates and patches make, including the patches that are Go templates. */
function declaredFiles({ document, groups }: ConvertedClass): string[] {
  const inTemplates = groups.flatMap(({ config }) => config?.at("files").items() ?? []);
  const patches = JSON.stringify(document.root.at("spec.patches").value ?? "");
  const inPatches = [...patches.matchAll(/\bpath"?: *\\?["']?(\/[\w./@-]+)/g)].map(([, path = ""]) => path);
  return [...inTemplates.map((file) => posix.normalize(String(file.at("path").value))), ...inPatches];
}

/** Lists the files that the imported patches add, one by one or all at once. */
function patchedFiles({ patches }: ClusterClassSpec): string[] {
  return patches
    .flatMap(({ operations }) => operations)
    .flatMap(({ path, value }) => {
      const [, setting, file] = parsePointer(path);
      if (setting !== "files") return [];
      return file === undefined ? Object.keys(value ?? {}) : [file];
    });
}

export function missingFiles(original: ConvertedClass, spec: ClusterClassSpec): MissingFile[] {
  const declared = declaredFiles(original);
  const groups = [
    { path: "spec.controlPlane.bootstrap", bootstrap: spec.controlPlane?.bootstrap },
    ...(["deployments", "pools"] as const).flatMap((list) =>
      (spec.workers?.[list] ?? []).map(({ bootstrap }, index) => ({
        path: `spec.workers.${list}[${index}].bootstrap`,
        bootstrap,
      })),
    ),
  ];
  function missingAmong(uses: readonly FileUse[], made: readonly string[]): MissingFile[] {
    return uses
      .filter(({ file }) => !ALWAYS_THERE.test(file) && !made.some((path) => isWithin(path, file)))
      .map((use) => {
        const wasDeclared = declared.some((path) =>
          use.isNeededAtStart ? isWithin(path, use.file) : path === use.file,
        );
        return { ...use, wasDeclared };
      })
      .filter(({ wasDeclared, isNeededAtStart }) => wasDeclared || isNeededAtStart);
  }

  const patched = patchedFiles(spec);
  const inGroups = groups.flatMap(({ path, bootstrap }) =>
    bootstrap ? missingAmong(usesIn(bootstrap, path), [...Object.keys(bootstrap.files), ...patched]) : [],
  );
  const usesInPatches = spec.patches.flatMap(({ operations }, index) =>
    operations
      .filter(({ path }) => parsePointer(path)[1] !== "files")
      .flatMap(({ value }) => pathsIn(value))
      .map((file) => ({ path: `spec.patches[${index}]`, file, isNeededAtStart: false })),
  );
  const inAnyGroup = groups.flatMap(({ bootstrap }) => Object.keys(bootstrap?.files ?? {}));
  return [...inGroups, ...missingAmong(usesInPatches, [...inAnyGroup, ...patched])];
}
