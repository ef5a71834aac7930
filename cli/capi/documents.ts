// Reads the user's files into Kubernetes objects.
import {
  decodeSource,
  InvalidManifestError,
  type ManifestProblem,
  type Position,
  type Source,
} from "../../libs/model/manifest/source.js";
import { parseTrees, type Tree } from "../../libs/model/manifest/tree.js";
import { InputNode, type Note, type NoteKind } from "./input-node.js";
import { fillPlaceholders, showUnfilled, type TemplateVariables, whyUnfilled } from "./placeholders.js";

/** A note with its place in the user's file. */
export type ImportFinding = ManifestProblem & Readonly<{ kind: NoteKind }>;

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

/** Reads a namespace. Undefined stands for whichever namespace the files are applied to. */
export function namespaceIn(part: InputNode): string | undefined {
  const namespace = part.text() ?? "";
  const problem = whyUnfilled(namespace);
  return problem ? part.leaveOut(problem) : namespace || undefined;
}

/** One Kubernetes object of the user's files. */
export class CapiDocument {
  readonly root: InputNode;
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly namespace: string | undefined;
  /** Whether the import has used the document. An unused one is reported as a whole. */
  isUsed = false;
  readonly #locate: (position: Position) => Position;

  constructor(tree: Tree, locate: (position: Position) => Position) {
    this.#locate = locate;
    this.root = new InputNode(tree, tree.at);
    this.apiVersion = this.root.at("apiVersion").text() ?? "";
    this.kind = this.root.at("kind").text() ?? "";
    this.name = this.root.at("metadata.name").text() ?? "";
    this.namespace = namespaceIn(this.root.at("metadata.namespace"));

    const exported = SET_BY_SERVER.map((path) => this.root.at(path)).filter(({ exists }) => exists);
    for (const part of exported) part.take();

    // One note covers all the fields that the old server set.
    const [first, ...others] = exported;
    const likeOthers = others.length > 0 ? `, like ${others.map(({ path }) => path).join(", ")}` : "";
    first?.leaveOut(`was set by the old API server${likeOthers}`);
  }

  get title(): string {
    return `${this.kind} ${this.name}`.trim() || "document";
  }

  /** Gives a note its position in the user's file, as that was before its placeholders were filled in. */
  describe({ kind, part, text }: Note): ImportFinding {
    const field = part.path === "" ? this.title : `${this.title}: ${part.path}`;
    return { kind, at: this.#locate(part.position), field: showUnfilled(field), message: showUnfilled(text) };
  }
}

/** Finds a document by kind and name. One in the wanted namespace is preferred to one that names no namespace. */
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
  const isList = /^$|List$/.test(String(new InputNode(tree, tree.at).at("kind").value ?? ""));
  const items = isList && tree.type === "map" ? tree.entries.get("items")?.value : undefined;
  return items ? objectsIn(items) : [tree];
}

/**
 * Whether kubectl has exported the documents. They are then no template, and a `${HOME}` or `$$` in them belongs to a
 * script.
 */
function isExport(documents: readonly CapiDocument[]): boolean {
  const isTemplate = ({ name, root }: CapiDocument): boolean =>
    `${name} ${root.at("spec.topology.version").value}`.includes("${");
  return documents.some(({ root }) => root.at("metadata.resourceVersion").exists) && !documents.some(isTemplate);
}

type ReadDocuments = Readonly<{ documents: CapiDocument[]; problems: ManifestProblem[]; variables: string[] }>;

async function parse(file: string, text: string, locate: (position: Position) => Position): Promise<ReadDocuments> {
  const problems: ManifestProblem[] = [];
  const { trees } = await parseTrees(file, text, problems);
  return {
    documents: trees.flatMap(objectsIn).map((tree) => new CapiDocument(tree, locate)),
    problems: problems.map(({ at, field, message }) => ({ at: locate(at), field: showUnfilled(field), message })),
    variables: [],
  };
}

async function readSource(source: Source, environment: TemplateVariables): Promise<ReadDocuments> {
  const text = decodeSource(source);
  if (typeof text !== "string") return { documents: [], problems: [text], variables: [] };
  if (text.includes("resourceVersion")) {
    const verbatim = await parse(source.file, text, (position) => position);
    if (verbatim.problems.length === 0 && isExport(verbatim.documents)) return verbatim;
  }
  const filled = fillPlaceholders(text, environment);
  return { ...(await parse(source.file, filled.text, filled.locate)), variables: [...filled.used] };
}

/** Returns the documents, and the names of the variables that were filled in. It throws if a file is not YAML. */
export async function readDocuments(
  sources: readonly Source[],
  environment: TemplateVariables,
): Promise<Omit<ReadDocuments, "problems">> {
  const readings = await Promise.all(sources.map((source) => readSource(source, environment)));
  const problems = readings.flatMap((reading) => reading.problems);
  if (problems.length > 0) throw new InvalidManifestError(problems);
  return {
    documents: readings.flatMap((reading) => reading.documents),
    variables: [...new Set(readings.flatMap((reading) => reading.variables))].sort(),
  };
}
