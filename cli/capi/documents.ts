import { isMap, isScalar, isSeq, parseAllDocuments, visit } from "yaml";
import { childPath } from "../../libs/admission/field.js";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { decodeSource, InvalidManifestError, type Source } from "../../libs/manifest/source.js";

const isBranch = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

type Ledger = Readonly<{ taken: Set<string>; reasons: Map<string, string> }>;

/** A place in a document. It notes what is taken, so that all the rest can be listed. */
export class Part {
  readonly value: unknown;
  readonly #path: string;
  readonly #ledger: Ledger;

  constructor(value: unknown, path = "", ledger: Ledger = { taken: new Set(), reasons: new Map() }) {
    this.value = value ?? undefined;
    this.#path = path;
    this.#ledger = ledger;
  }

  get exists(): boolean {
    return this.value !== undefined;
  }

  /** The first of these dotted paths that is there. The two API versions name many things differently. */
  at(...paths: string[]): Part {
    const found = paths.map((path) => path.split(".").reduce<Part>((part, step) => part.#child(step), this));
    return found.find(({ exists }) => exists) ?? found[0] ?? this;
  }

  items(): Part[] {
    return Array.isArray(this.value) ? this.value.map((_, index) => this.#child(index)) : [];
  }

  entries(): [string, Part][] {
    return isBranch(this.value) && !Array.isArray(this.value)
      ? Object.keys(this.value).map((key) => [key, this.#child(key)])
      : [];
  }

  take(): unknown {
    this.#ledger.taken.add(this.#path);
    return this.value;
  }

  text(): string | undefined {
    return this.exists && !isBranch(this.value) ? String(this.take()) : undefined;
  }

  /** Lists it as a whole, with this reason, whatever of it has been taken. */
  leave(reason: string): undefined {
    if (this.exists) this.#ledger.reasons.set(this.#path, reason);
  }

  /** Everything that says something and was not taken, each at the highest place that covers it. */
  untaken(): string[] {
    const { taken, reasons } = this.#ledger;
    const reason = reasons.get(this.#path);
    if (reason) return [`${this.#path}: ${reason}`.replace(/^: /, "")];
    if (taken.has(this.#path) || !this.exists) return [];
    if (!isBranch(this.value)) return [`${this.#path}: has no equivalent`];
    const lines = [...this.items(), ...this.entries().map(([, part]) => part)].flatMap((part) => part.untaken());
    const isTouched =
      this.#path === "" ||
      [...taken, ...reasons.keys()].some(
        (path) => path.startsWith(this.#path) && /[.[]/.test(path.charAt(this.#path.length)),
      );
    return isTouched || lines.length < 2
      ? lines
      : [
          `${this.#path}: has no equivalent (${Object.keys(this.value).slice(0, 6).join(", ")})`.replace(
            / \([\d, ]*\)$/,
            "",
          ),
        ];
  }

  #child(step: string | number): Part {
    const value = isBranch(this.value) && Object.hasOwn(this.value, step) ? this.value[step] : undefined;
    return new Part(value, childPath(this.#path, step), this.#ledger);
  }
}

export class CapiDocument {
  readonly root: Part;
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly namespace: string | undefined;

  constructor(value: unknown) {
    this.root = new Part(value);
    this.apiVersion = this.root.at("apiVersion").text() ?? "";
    this.kind = this.root.at("kind").text() ?? "";
    this.name = this.root.at("metadata.name").text() ?? "";
    this.namespace = this.root.at("metadata.namespace").text() || undefined;
    this.root.at("status").take();
  }

  leftOut(): string[] {
    return this.root.untaken().map((line) => `${this.kind} ${this.name}: ${line}`);
  }
}

/** As clusterctl does it: in the text, before it is read, as a default can be any YAML. `$${` is no placeholder. */
function substitute(text: string, environment: NodeJS.ProcessEnv, missing: Set<string>): string {
  return text.replace(
    /\$\$|\$\{(\w+)(?:(:?)[-=]([^}]*))?\}/g,
    (whole, name?: string, colon?: string, fallback?: string) => {
      if (name === undefined) return whole.slice(1);
      const value = colon && environment[name] === "" ? undefined : environment[name];
      if (value === undefined && fallback === undefined) missing.add(name);
      return value ?? fallback ?? "";
    },
  );
}

export function readDocuments(sources: readonly Source[], environment: NodeJS.ProcessEnv): CapiDocument[] {
  const missing = new Set<string>();
  const texts = sources.map((source) => {
    const text = decodeSource(source);
    if (typeof text !== "string") throw new InvalidManifestError([text]);
    return { file: source.file, text: substitute(text, environment, missing) };
  });
  if (missing.size > 0)
    throw new UsageError(
      `the files use ${[...missing].sort().join(", ")}, which the environment does not set; set them`,
    );

  return texts.flatMap(({ file, text }) =>
    parseAllDocuments(text, { merge: true, prettyErrors: false }).flatMap((document) => {
      try {
        if (document.errors[0]) throw document.errors[0];
        // A version such as 1.30 must not become 1.3.
        visit(document, (_, node) => {
          if (isScalar(node) && typeof node.value === "number" && String(node.value) !== node.source)
            node.value = node.source;
        });
        if (!isMap(document.contents) && !isSeq(document.contents)) return [];
        const value = document.toJS() as { kind?: string; items?: unknown[] };
        return (Array.isArray(value) ? value : value.kind?.endsWith("List") ? (value.items ?? []) : [value]).map(
          (item) => new CapiDocument(item),
        );
      } catch (cause) {
        throw new UsageError(`cannot read ${file}: ${messageOf(cause)}`, { cause });
      }
    }),
  );
}
