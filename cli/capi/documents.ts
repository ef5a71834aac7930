// Reads the user's files into Kubernetes objects.
import {
  decodeSource,
  InvalidManifestError,
  type ManifestProblem,
  type Position,
  type Source,
} from "../../libs/model/manifest/source.js";
import { parseTrees, type Tree } from "../../libs/model/manifest/tree.js";
import { type Note, type NoteKind, Part } from "./part.js";
import { type Environment, fillPlaceholders, showUnfilled, whyUnfilled } from "./placeholders.js";

/** A note with its place in the user's file. */
export type Finding = ManifestProblem & Readonly<{ kind: NoteKind }>;

const SET_BY_SERVER = [
  "metadata.creationTimestamp",
  "metadata.finalizers",
  "metadata.generation",
  "metadata.managedFields",
  "metadata.ownerReferences",
  "metadata.resourceVersion",
  "metadata.uid",
  "status",
];

/** Undefined stands for the namespace that the files are applied to. */
export function namespaceIn(part: Part): string | undefined {
  const namespace = part.text() ?? "";
  const problem = whyUnfilled(namespace);
  return problem ? part.leave(problem) : namespace || undefined;
}

export class CapiDocument {
  readonly root: Part;
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly namespace: string | undefined;
  /** A document that nothing uses is listed as a whole. */
  isUsed = false;
  readonly #locate: (position: Position) => Position;

  constructor(tree: Tree, locate: (position: Position) => Position) {
    this.#locate = locate;
    this.root = new Part(tree, tree.at);
    this.apiVersion = this.root.at("apiVersion").text() ?? "";
    this.kind = this.root.at("kind").text() ?? "";
    this.name = this.root.at("metadata.name").text() ?? "";
    this.namespace = namespaceIn(this.root.at("metadata.namespace"));

    const exported = SET_BY_SERVER.map((path) => this.root.at(path)).filter(({ exists }) => exists);
    for (const part of exported) part.take();
    const others = exported.slice(1).map(({ path }) => path);
    exported[0]?.leave(`was set by the old API server${others.length > 0 ? `, like ${others.join(", ")}` : ""}`);
  }

  get title(): string {
    return `${this.kind} ${this.name}`.trim() || "document";
  }

  describe({ kind, part, text }: Note): Finding {
    const field = part.path === "" ? this.title : `${this.title}: ${part.path}`;
    return { kind, at: this.#locate(part.position), field: showUnfilled(field), message: showUnfilled(text) };
  }
}

/** Prefers the one in that very namespace to one whose namespace is open. */
export function findDocument(
  documents: readonly CapiDocument[],
  wanted: Readonly<{ kind: string; name: string | undefined; namespace: string | undefined }>,
): CapiDocument | undefined {
  const named = documents.filter(({ kind, name }) => kind === wanted.kind && name === wanted.name);
  return (
    named.find(({ namespace }) => namespace === wanted.namespace) ??
    named.find(({ namespace }) => namespace === undefined || wanted.namespace === undefined)
  );
}

/** A document is one object, a list of them, or a `List` as kubectl prints it. */
function objectsIn(tree: Tree): Tree[] {
  if (tree.type === "empty") return [];
  if (tree.type === "list") return tree.items.flatMap(objectsIn);
  const isList = /^$|List$/.test(String(new Part(tree, tree.at).at("kind").value ?? ""));
  const items = isList && tree.type === "map" ? tree.entries.get("items")?.value : undefined;
  return items ? objectsIn(items) : [tree];
}

/** What kubectl has exported is no template: a `${HOME}` or `$$` in it belongs to a script. */
function isExport(documents: readonly CapiDocument[]): boolean {
  const isTemplate = ({ name, root }: CapiDocument): boolean =>
    `${name} ${root.at("spec.topology.version").value}`.includes("${");
  return documents.some(({ root }) => root.at("metadata.resourceVersion").exists) && !documents.some(isTemplate);
}

type Reading = Readonly<{ documents: CapiDocument[]; problems: ManifestProblem[]; variables: string[] }>;

async function parse(file: string, text: string, locate: (position: Position) => Position): Promise<Reading> {
  const problems: ManifestProblem[] = [];
  const { trees } = await parseTrees(file, text, problems);
  return {
    documents: trees.flatMap(objectsIn).map((tree) => new CapiDocument(tree, locate)),
    problems: problems.map(({ at, field, message }) => ({ at: locate(at), field: showUnfilled(field), message })),
    variables: [],
  };
}

async function readSource(source: Source, environment: Environment): Promise<Reading> {
  const text = decodeSource(source);
  if (typeof text !== "string") return { documents: [], problems: [text], variables: [] };
  if (text.includes("resourceVersion")) {
    const verbatim = await parse(source.file, text, (position) => position);
    if (verbatim.problems.length === 0 && isExport(verbatim.documents)) return verbatim;
  }
  const filled = fillPlaceholders(text, environment);
  return { ...(await parse(source.file, filled.text, filled.locate)), variables: [...filled.used] };
}

/** Also names the variables that were filled in from the environment. Throws if a file is not YAML. */
export async function readDocuments(
  sources: readonly Source[],
  environment: Environment,
): Promise<Omit<Reading, "problems">> {
  const readings = await Promise.all(sources.map((source) => readSource(source, environment)));
  const problems = readings.flatMap((reading) => reading.problems);
  if (problems.length > 0) throw new InvalidManifestError(problems);
  return {
    documents: readings.flatMap((reading) => reading.documents),
    variables: [...new Set(readings.flatMap((reading) => reading.variables))].sort(),
  };
}
