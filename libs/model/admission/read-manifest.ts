import { declaredKinds, type Entry, findKind, type Kind } from "../../api/kinds.js";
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
import { admit } from "./admit.js";

type Declaration = Readonly<{ entry: Entry; at: Position; reader: MessageReader }>;

export type ReadOptions = Readonly<{
  partial: boolean;
  project?: string;
  only?: readonly Kind[] | undefined;
  isFirstLook?: boolean;
}>;

export interface Manifest {
  /** Normalised, in the order of the files. */
  readonly entries: readonly Entry[];
  readonly warnings: readonly string[];
  /** Gives problems that a server found their places in the files. */
  locate(problems: readonly Problem[]): ManifestProblem[];
}

/** A document is one resource, a list of them, or `{items: […]}` as oakum prints it. */
function resourcesIn(document: Tree): Tree[] {
  const items = document.type === "map" && document.entries.size === 1 && document.entries.get("items")?.value;
  const holder = items || document;
  return (holder.type === "list" ? holder.items : [holder]).filter(({ type }) => type !== "empty");
}

function readKind(tree: Tree, problems: ManifestProblem[]): Kind | undefined {
  if (tree.type !== "map") {
    problems.push({ at: tree.at, field: "", message: "expected a resource, with apiVersion, kind, metadata and spec" });
    return undefined;
  }
  const word = (field: string): { at: Position; text: string } => {
    const { at, value } = tree.entries.get(field) ?? { at: tree.at, value: tree };
    return { at, text: value.type === "text" ? value.text : "" };
  };
  const version = word("apiVersion");
  if (version.text.toLowerCase() !== API_VERSION) {
    const message = `${version.text ? `${quote(version.text)} is unknown` : "is required"}; write ${API_VERSION}`;
    problems.push({ at: version.at, field: "apiVersion", message });
  }
  const { at, text } = word("kind");
  const kind = findKind(text);
  if (kind && declaredKinds.includes(kind)) return kind;
  const names = declaredKinds.map(({ name }) => name);
  const fault = kind ? `oakum makes each ${kind.name} itself` : text ? `${quote(text)} is unknown` : "is required";
  problems.push({ at, field: "kind", message: `${fault}; ${suggest(kind ? "" : text, names)}` });
  return undefined;
}

/** The field's own place, or that of the nearest one around it. */
function placeOf({ reader, at }: Declaration, path: string): Position {
  for (let end = path.length; end > 0; end--) {
    const found = /^[.[]?$/.test(path.charAt(end)) && reader.positions.get(path.slice(0, end));
    if (found) return found;
  }
  return at;
}

function isEcho({ reader }: Declaration, path: string): boolean {
  return reader.unreadable.some((field) => path.startsWith(field) && /^[.[]?$/.test(path.charAt(field.length)));
}

/**
 * Reads and checks manifests with no server, and throws InvalidManifestError with all their problems.
 * With `partial`, they may refer to resources that they do not declare. With `only`, other kinds are left out with a warning.
 * `project` is for resources that name none. With `isFirstLook`, the limits that depend on what is stored are left to the
 * server that gets the result.
 */
export async function readManifest(
  sources: readonly Source[],
  { partial, only, project = "", isFirstLook = partial }: ReadOptions,
): Promise<Manifest> {
  let bytes = 0;
  for (const { file, bytes: content } of sources) {
    bytes += content.length;
    if (bytes <= MAX_APPLY_BYTES) continue;
    throw new InvalidManifestError([{ at: { file, line: 1, column: 1 }, field: "", message: APPLY_TOO_LARGE }]);
  }

  const problems: ManifestProblem[] = [];
  const declarations: Declaration[] = [];
  const skipped: string[] = [];
  // What an unreadable part declares is unknown, so references to it are not held against the rest.
  let whole = true;
  let resources = 0;
  const pacer = new Pacer();
  for (const source of sources) {
    const text = decodeSource(source);
    if (typeof text !== "string") problems.push(text);
    const { trees, complete } =
      typeof text === "string" ? await parseTrees(source.file, text, problems) : { trees: [], complete: false };
    whole &&= complete;
    for (const tree of trees.flatMap(resourcesIn)) {
      if (++resources > MAX_APPLY_RESOURCES)
        throw new InvalidManifestError([{ at: tree.at, field: "", message: TOO_MANY_RESOURCES }]);
      await pacer.giveWay();
      const kind = readKind(tree, problems);
      whole &&= kind !== undefined;
      if (kind && only?.includes(kind) === false)
        skipped.push(
          formatProblem({ at: tree.at, field: "kind", message: `a ${kind.name} needs a server, so it is left out` }),
        );
      if (kind === undefined || only?.includes(kind) === false) continue;
      const reader = new MessageReader(problems);
      const resource = kind.complete(reader.message(describeMessage(kind.typeName), tree, "", ["apiVersion", "kind"]));
      whole &&= resource.metadata.name !== "";
      if (kind.inProject) resource.metadata.project ||= project;
      declarations.push({ entry: { kind, resource }, at: tree.at, reader });
    }
  }

  const locate = (found: readonly Problem[]): ManifestProblem[] =>
    found.flatMap(({ index, path, message }) => {
      const declaration = declarations[index];
      return declaration && !isEcho(declaration, path)
        ? [{ at: placeOf(declaration, path), field: path, message }]
        : [];
    });
  const admission = await admit(
    declarations.map(({ entry }) => entry),
    partial || !whole ? "anything" : "nothing",
    isFirstLook,
  );
  const all = [...problems, ...locate(admission.problems)];
  if (all.length > 0) throw new InvalidManifestError(all);

  const warnings = declarations
    .filter(({ reader }) => reader.ignored.length > 0)
    .map(({ at, reader }) =>
      formatProblem({ at, field: reader.ignored.join(", "), message: "set by oakum, so ignored" }),
    );
  return { entries: admission.entries, warnings: [...skipped, ...warnings], locate };
}
