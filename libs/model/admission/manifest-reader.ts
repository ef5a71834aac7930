// Turns files into admitted resources, and gives each problem its file, line and column.
import { declaredKinds, type Entry, findKind, type Kind, kindKey } from "../../api/kinds.js";
import { API_VERSION, describeMessage } from "../../api/schema.js";
import { quote, suggest } from "../../base/text.js";
import { Pacer } from "../cluster/cost.js";
import type { Problem } from "../manifest/field.js";
import { APPLY_TOO_LARGE, MAX_APPLY_BYTES, MAX_APPLY_RESOURCES, TOO_MANY_RESOURCES } from "../manifest/limits.js";
import { MessageReader } from "../manifest/read-message.js";
import {
  decodeSource,
  formatProblem,
  InvalidManifestError,
  type ManifestProblem,
  type Position,
  type Source,
} from "../manifest/source.js";
import { parseTrees, type Tree } from "../manifest/tree.js";
import { admitKinds, type KindDefinitions } from "./steps.js";

export type ReadOptions = Readonly<{
  /** Whether the files may refer to resources that they do not declare. */
  partial: boolean;
  /** The project of resources that name none. */
  project?: string;
  /**
   * Whether a server will check the result next. The limits that depend on what is stored are then left to it.
   * The default is the value of `partial`.
   */
  isFirstLook?: boolean;
}>;

export interface Manifest {
  /** The normalised resources, in the order of the files. */
  readonly entries: readonly Entry[];
  readonly warnings: readonly string[];
  /** Finds the places in the files of the problems that a server has reported. */
  locate(problems: readonly Problem[]): ManifestProblem[];
}

/** A resource as it was read. `reader` knows where each of its fields is. */
type ReadResource = Readonly<{ entry: Entry; at: Position; reader: MessageReader }>;

function requireSizeWithinLimit(sources: readonly Source[]): void {
  let totalBytes = 0;
  for (const { file, bytes } of sources) {
    totalBytes += bytes.length;
    if (totalBytes > MAX_APPLY_BYTES) {
      throw new InvalidManifestError([{ at: { file, line: 1, column: 1 }, field: "", message: APPLY_TOO_LARGE }]);
    }
  }
}

/** A document is one resource, a list of resources, or `{items: […]}` as oakum prints it. */
function resourcesIn(document: Tree): Tree[] {
  const hasOneKey = document.type === "map" && document.entries.size === 1;
  const holder = (hasOneKey && document.entries.get("items")?.value) || document;
  const resources = holder.type === "list" ? holder.items : [holder];
  return resources.filter(({ type }) => type !== "empty");
}

const describeUnknown = (text: string): string => (text ? `${quote(text)} is unknown` : "is required");

/** Checks `apiVersion` and `kind`, and returns the kind if manifests can declare it. */
function readKind(tree: Tree, problems: ManifestProblem[]): Kind | undefined {
  if (tree.type !== "map") {
    problems.push({ at: tree.at, field: "", message: "expected a resource, with apiVersion, kind, metadata and spec" });
    return undefined;
  }
  const readText = (field: string): { at: Position; text: string } => {
    const entry = tree.entries.get(field);
    return { at: entry?.at ?? tree.at, text: entry?.value.type === "text" ? entry.value.text : "" };
  };

  const version = readText("apiVersion");
  if (version.text.toLowerCase() !== API_VERSION) {
    const message = `${describeUnknown(version.text)}; write ${API_VERSION}`;
    problems.push({ at: version.at, field: "apiVersion", message });
  }

  const { at, text } = readText("kind");
  const kind = findKind(text);
  if (kind && declaredKinds.includes(kind)) return kind;
  const names = declaredKinds.map(({ name }) => name);
  const message = kind
    ? `oakum makes each ${kind.name} itself; ${suggest("", names)}`
    : `${describeUnknown(text)}; ${suggest(text, names)}`;
  problems.push({ at, field: "kind", message });
  return undefined;
}

/** Collects the resources of one file after another, before they are admitted. */
class DeclarationReader {
  readonly declarations: ReadResource[] = [];
  readonly problems: ManifestProblem[] = [];
  /** A warning for each resource whose kind is not among the definitions. */
  readonly skipped: string[] = [];
  /** This is false once some part could not be read. That part may declare what the others refer to. */
  isComplete = true;

  readonly #definitions: KindDefinitions;
  readonly #defaultProject: string;
  readonly #pacer = new Pacer();
  #resourceCount = 0;

  constructor(definitions: KindDefinitions, defaultProject: string) {
    this.#definitions = definitions;
    this.#defaultProject = defaultProject;
  }

  async readFile(source: Source): Promise<void> {
    const text = decodeSource(source);
    if (typeof text !== "string") {
      this.problems.push(text);
      this.isComplete = false;
      return;
    }

    const { trees, complete } = await parseTrees(source.file, text, this.problems);
    if (!complete) this.isComplete = false;
    for (const tree of trees.flatMap(resourcesIn)) {
      this.#resourceCount++;
      if (this.#resourceCount > MAX_APPLY_RESOURCES) {
        throw new InvalidManifestError([{ at: tree.at, field: "", message: TOO_MANY_RESOURCES }]);
      }
      await this.#pacer.giveWay();
      this.#readResource(tree);
    }
  }

  #readResource(tree: Tree): void {
    const kind = readKind(tree, this.problems);
    if (kind === undefined) {
      this.isComplete = false;
      return;
    }
    if (this.#definitions[kindKey(kind)] === undefined) {
      const message = `a ${kind.name} needs a server, so it is left out`;
      this.skipped.push(formatProblem({ at: tree.at, field: "kind", message }));
      return;
    }

    const reader = new MessageReader(this.problems);
    const resource = kind.complete(reader.message(describeMessage(kind.typeName), tree, "", ["apiVersion", "kind"]));
    if (resource.metadata.name === "") this.isComplete = false;
    if (kind.inProject) resource.metadata.project ||= this.#defaultProject;
    this.declarations.push({ entry: { kind, resource }, at: tree.at, reader });
  }
}

/** Whether the first `length` characters of a path are the path of a field. */
const endsFieldAt = (path: string, length: number): boolean => ["", ".", "["].includes(path.charAt(length));

/** Returns the position of a field, or of the nearest field around it that is in the file. */
function positionOf({ reader, at }: ReadResource, path: string): Position {
  for (let length = path.length; length > 0; length--) {
    const position = endsFieldAt(path, length) && reader.positions.get(path.slice(0, length));
    if (position) return position;
  }
  return at;
}

function isInUnreadableField({ reader }: ReadResource, path: string): boolean {
  return reader.unreadable.some((field) => path.startsWith(field) && endsFieldAt(path, field.length));
}

function locateProblems(declarations: readonly ReadResource[], problems: readonly Problem[]): ManifestProblem[] {
  return problems.flatMap(({ index, path, message }) => {
    const declaration = declarations[index];
    // A field that could not be read has been reported once, and admission would only add that it is missing.
    if (declaration === undefined || isInUnreadableField(declaration, path)) return [];
    return [{ at: positionOf(declaration, path), field: path, message }];
  });
}

function warnOfIgnoredFields({ at, reader }: ReadResource): string[] {
  if (reader.ignored.length === 0) return [];
  return [formatProblem({ at, field: reader.ignored.join(", "), message: "set by oakum, so ignored" })];
}

/** Does what `readManifest` does, for the given kinds only. Other kinds are left out, with a warning. */
export async function readManifestOfKinds(
  definitions: KindDefinitions,
  sources: readonly Source[],
  { partial, project = "", isFirstLook = partial }: ReadOptions,
): Promise<Manifest> {
  requireSizeWithinLimit(sources);
  const reader = new DeclarationReader(definitions, project);
  for (const source of sources) await reader.readFile(source);
  const { declarations } = reader;

  const entries = declarations.map(({ entry }) => entry);
  const scope = partial || !reader.isComplete ? "anything" : "nothing";
  const admission = await admitKinds(definitions, entries, scope, isFirstLook);
  const problems = [...reader.problems, ...locateProblems(declarations, admission.problems)];
  if (problems.length > 0) throw new InvalidManifestError(problems);

  return {
    entries: admission.entries,
    warnings: [...reader.skipped, ...declarations.flatMap(warnOfIgnoredFields)],
    locate: (found) => locateProblems(declarations, found),
  };
}
