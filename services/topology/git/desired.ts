// Reads the resources that a commit declares: the manifests, and the Secrets in the encrypted secrets file.
import { dirname, join } from "node:path/posix";
import type { GitSource } from "../../../libs/api/index.js";
import { type Entry, isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { gitSecretsOf } from "../../../libs/api/uses.js";
import { groupBy } from "../../../libs/base/order.js";
import { type Manifest, readManifest } from "../../../libs/model/admission/read-manifest.js";
import type { Problem } from "../../../libs/model/manifest/field.js";
import { isManifestFile } from "../../../libs/model/manifest/files.js";
import { APPLY_TOO_LARGE, MAX_APPLY_BYTES, MAX_RESOURCE_BYTES } from "../../../libs/model/manifest/limits.js";
import { InvalidManifestError, type ManifestProblem } from "../../../libs/model/manifest/source.js";
import { homeOf } from "../../../libs/server/resources/write-rights.js";
import { loadSecretsFile } from "./age-key.js";
import type { GitTreeEntry, Repository } from "./repository.js";

export type DeclaredResources = Pick<Manifest, "entries" | "locate">;

const problemIn = (file: string, message: string): ManifestProblem => ({
  at: { file, line: 1, column: 1 },
  field: "",
  message,
});

/** Finds the newest commit that changed what the source declares. Commits to its current file do not count. */
export function lastChangeOf(repository: Repository, { spec }: Whole<GitSource>, tip: string): Promise<string> {
  return repository.lastChange(tip, [spec.desired, spec.secrets].filter(Boolean), spec.current);
}

async function manifestFilesOf(
  repository: Repository,
  { spec }: Whole<GitSource>,
  commit: string,
): Promise<GitTreeEntry[]> {
  const all = (await repository.list(commit, spec.desired)).filter(({ path }) => {
    const inside = spec.desired === "." ? path : path.slice(spec.desired.length);
    const isHidden = /(^|\/)\./.test(inside);
    return path !== spec.current && path !== spec.secrets && !isHidden;
  });
  const problems = all
    .filter(({ type }) => type !== "file")
    .map(({ path, type }) =>
      problemIn(path, `this is a ${type}, which oakum never follows; put the files themselves here`),
    );
  const files = all.filter(({ path }) => path === spec.desired || isManifestFile(path));
  const totalBytes = files.reduce((total, { size }) => total + size, 0);
  if (totalBytes > MAX_APPLY_BYTES) problems.push(problemIn(spec.desired, APPLY_TOO_LARGE));
  if (problems.length > 0) throw new InvalidManifestError(problems);
  return files;
}

/** Reads a file that a profile names as a source. A change outside the source's folder would go unnoticed. */
async function readSourceFile(
  repository: Repository,
  { spec }: Whole<GitSource>,
  commit: string,
  path: string,
): Promise<Buffer> {
  if (spec.desired !== "." && !path.startsWith(`${spec.desired}/`)) {
    throw new Error(`${path} is outside ${spec.desired}; make the GitSource's desired the folder that holds both`);
  }
  const [file] = await repository.list(commit, path);
  if (file?.path !== path || file.type !== "file") throw new Error(`the commit has no file ${path}; add it`);
  if (file.size > MAX_RESOURCE_BYTES) throw new Error("is limited to 1 MiB; use downloads for a larger file");
  const [bytes = Buffer.alloc(0)] = await repository.read([file]);
  return bytes;
}

/** Objects to a resource that `oakum apply` would accept, but that may not come from git. */
function objectionTo(entry: Entry, source: Whole<GitSource>): [path: string, message: string] | undefined {
  const { project } = source.metadata;
  if (isKind(entry, kinds.gitSource)) return ["kind", "a GitSource cannot come from git; apply it yourself"];
  if (isKind(entry, kinds.secret))
    return ["kind", "a Secret here is in the clear; write it with `oakum secret set`, and change its values"];
  if (homeOf(entry.kind, entry.resource.metadata) !== project)
    return [
      entry.kind.inProject ? "metadata.project" : "metadata.name",
      `this source keeps only the project ${project}`,
    ];
  if (isKind(entry, kinds.cluster) && entry.resource.spec.paused === false)
    return ["spec.paused", "git would undo every `oakum pause`; remove this, and use `oakum resume`"];
  return undefined;
}

async function secretsOf(
  repository: Repository,
  source: Whole<GitSource>,
  commit: string,
  identities: readonly string[],
): Promise<DeclaredResources> {
  const { spec, status, metadata } = source;
  const text = await repository.readText(commit, spec.secrets, MAX_APPLY_BYTES);
  if (text === undefined && status.resources.some(({ kind }) => kind === kinds.secret.name))
    throw new InvalidManifestError([
      problemIn(spec.secrets, "it is gone; to delete its secrets, leave it there empty"),
    ]);

  const { SecretsFile } = await loadSecretsFile();
  const file = new SecretsFile(spec.secrets, text ?? "");
  const values = await file.decryptAll(identities);
  const fileEntries = [...file.entries].map(([field, entry]) => ({ field, ...entry }));

  // The source's own credentials may not come from git, because a bad value would lock it out of the repository.
  const credentialNames = gitSecretsOf(source).map(({ name }) => name);
  const credentials = fileEntries.filter(({ secret }) => credentialNames.includes(secret));
  if (credentials.length > 0)
    throw new InvalidManifestError(
      credentials.map(({ field, at }) => ({
        at,
        field,
        message: "the source itself needs this Secret; apply it yourself",
      })),
    );

  const secrets = [...groupBy(fileEntries, ({ secret }) => secret)].map(([name, entries]) => ({
    name,
    data: Object.fromEntries(entries.map(({ field, key }) => [key, values.get(field)])),
    at: entries[0]?.at,
  }));
  return {
    entries: secrets.map(({ name, data }) => ({
      kind: kinds.secret,
      resource: kinds.secret.complete({ metadata: { project: metadata.project, name }, spec: { data } }),
    })),
    locate: (problems) =>
      problems.flatMap(({ index, message }) => {
        const secret = secrets[index];
        return secret?.at ? { at: secret.at, field: secret.name, message } : [];
      }),
  };
}

/** Reads all that a commit declares. Throws InvalidManifestError for problems that show without reading the store. */
export async function readDesired(
  repository: Repository,
  source: Whole<GitSource>,
  commit: string,
  identities: readonly string[],
): Promise<DeclaredResources> {
  const files = await manifestFilesOf(repository, source, commit);
  const contents = await repository.read(files);
  const manifest = await readManifest(
    files.map(({ path }, at) => ({
      file: path,
      bytes: contents[at] ?? Buffer.alloc(0),
      readBeside: (beside) => readSourceFile(repository, source, commit, join(dirname(path), beside)),
    })),
    { partial: true, project: source.metadata.project },
  );
  if (manifest.entries.length === 0)
    throw new InvalidManifestError([
      problemIn(source.spec.desired, "it is missing or declares nothing; to delete everything, run `oakum destroy`"),
    ]);
  const objections = manifest.entries.flatMap((entry, index): Problem[] => {
    const [path, message] = objectionTo(entry, source) ?? [];
    return path && message ? [{ index, path, message }] : [];
  });
  if (objections.length > 0) throw new InvalidManifestError(manifest.locate(objections));
  if (source.spec.secrets === "") return manifest;

  const secrets = await secretsOf(repository, source, commit, identities);
  const firstSecretIndex = manifest.entries.length;
  return {
    entries: [...manifest.entries, ...secrets.entries],
    locate: (problems) => [
      ...manifest.locate(problems),
      ...secrets.locate(problems.map((problem) => ({ ...problem, index: problem.index - firstSecretIndex }))),
    ],
  };
}
