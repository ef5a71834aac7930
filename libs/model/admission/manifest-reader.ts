// Turns files into admitted resources, and gives each problem its file, line and column.
import { normalize } from "node:path";
import { declaredKinds, type Entry, findKind, isKind, type Kind, kindKey, kinds } from "../../api/kinds.js";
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
import { embedSources } from "./file-sources.js";
import { type AdmissionRules, admitKinds, type KindDefinitions } from "./steps.js";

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

/** What one file declares. */
type FileContents = {
  readonly file: string;
  readonly declarations: ReadResource[];
  readonly problems: ManifestProblem[];
  /** A warning for each resource whose kind is not among the definitions. */
  readonly skipped: string[];
  /** The files that its profiles name as sources. */
  readonly sources: string[];
  /** This is false once some part could not be read. That part may declare what the others refer to. */
  isComplete: boolean;
};

/** Collects the resources of one file after another, before they are admitted. */
class DeclarationReader {
  readonly #definitions: KindDefinitions;
  readonly #defaultProject: string;
  readonly #pacer = new Pacer();
  #resourceCount = 0;

  constructor(definitions: KindDefinitions, defaultProject: string) {
    this.#definitions = definitions;
    this.#defaultProject = defaultProject;
  }

  async readFile(source: Source): Promise<FileContents> {
    const { file } = source;
    const contents: FileContents = { file, declarations: [], problems: [], skipped: [], sources: [], isComplete: true };
    const text = decodeSource(source);
    if (typeof text !== "string") return { ...contents, problems: [text], isComplete: false };

    const { trees, complete } = await parseTrees(file, text, contents.problems);
    contents.isComplete = complete;
    for (const tree of trees.flatMap(resourcesIn)) {
      this.#resourceCount++;
      if (this.#resourceCount > MAX_APPLY_RESOURCES) {
        throw new InvalidManifestError([{ at: tree.at, field: "", message: TOO_MANY_RESOURCES }]);
      }
      await this.#pacer.giveWay();
      await this.#readResource(tree, source, contents);
    }
    return contents;
  }

  async #readResource(tree: Tree, source: Source, contents: FileContents): Promise<void> {
    const kind = readKind(tree, contents.problems);
    if (kind === undefined) {
      contents.isComplete = false;
      return;
    }
    if (this.#definitions[kindKey(kind)] === undefined) {
      const message = `a ${kind.name} needs a server, so it is left out`;
      contents.skipped.push(formatProblem({ at: tree.at, field: "kind", message }));
      return;
    }

    const reader = new MessageReader(contents.problems);
    const resource = kind.complete(reader.message(describeMessage(kind.typeName), tree, "", ["apiVersion", "kind"]));
    if (resource.metadata.name === "") contents.isComplete = false;
    if (kind.inProject) resource.metadata.project ||= this.#defaultProject;
    const entry = { kind, resource };
    contents.declarations.push({ entry, at: tree.at, reader });

    if (!isKind(entry, kinds.hostProfile)) return;
    const { files, problems } = await embedSources(entry.resource.spec, source, reader);
    contents.sources.push(...files);
    contents.problems.push(...problems);
  }
}

/** Reads the files. One that a profile names as a source is no manifest, even if its name ends in `.yaml`. */
async function readManifestFiles(reader: DeclarationReader, sources: readonly Source[]): Promise<FileContents[]> {
  const all: FileContents[] = [];
  for (const source of sources) all.push(await reader.readFile(source));
  const named = new Set(all.flatMap((contents) => contents.sources));
  return all.filter(({ file, declarations }) => declarations.length > 0 || !named.has(normalize(file)));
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

/** Places a problem at its line of a template, if the template's lines are lines of a file. */
function inTemplate({ reader }: ReadResource, field: string, described: string): ManifestProblem | undefined {
  const [, line, message = ""] = /^line (\d+) of the template: (.*)$/s.exec(described) ?? [];
  const first = reader.firstLines.get(field);
  if (line === undefined || first === undefined) return undefined;
  return { at: { ...first, line: first.line + Number(line) - 1 }, field, message };
}

function locateProblems(declarations: readonly ReadResource[], problems: readonly Problem[]): ManifestProblem[] {
  return problems.flatMap(({ index, path, message }) => {
    const declaration = declarations[index];
    // A field that could not be read has been reported once, and admission would only add that it is missing.
    if (declaration === undefined || isInUnreadableField(declaration, path)) return [];
    return [inTemplate(declaration, path, message) ?? { at: positionOf(declaration, path), field: path, message }];
  });
}

function warnOfIgnoredFields({ at, reader }: ReadResource): string[] {
  if (reader.ignored.length === 0) return [];
  return [formatProblem({ at, field: reader.ignored.join(", "), message: "set by oakum, so ignored" })];
}

/** Does what `readManifest` does, for the given kinds only. Other kinds are left out, with a warning. */
export async function readManifestOfKinds(
  rules: AdmissionRules,
  sources: readonly Source[],
  { partial, project = "", isFirstLook = partial }: ReadOptions,
): Promise<Manifest> {
  requireSizeWithinLimit(sources);
  const files = await readManifestFiles(new DeclarationReader(rules.definitions, project), sources);
  const declarations = files.flatMap((contents) => contents.declarations);
  const readingProblems = files.flatMap((contents) => contents.problems);

  const entries = declarations.map(({ entry }) => entry);
  const scope = partial || files.some(({ isComplete }) => !isComplete) ? "anything" : "nothing";
  // With a part unread, the checks of the whole would only find what follows from that.
  const usableRules = readingProblems.length > 0 ? { definitions: rules.definitions } : rules;
  const admission = await admitKinds(usableRules, entries, scope, isFirstLook);
  const problems = [...readingProblems, ...locateProblems(declarations, admission.problems)];
  if (problems.length > 0) throw new InvalidManifestError(problems);

  return {
    entries: admission.entries,
    warnings: [...files.flatMap(({ skipped }) => skipped), ...declarations.flatMap(warnOfIgnoredFields)],
    locate: (found) => locateProblems(declarations, found),
  };
}
