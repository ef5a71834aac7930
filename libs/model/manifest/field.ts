import type { Kind } from "../../api/kinds.js";
import { nearest, quote } from "../../base/text.js";

/**
 * A problem in the resource at `index` of an apply. `path` is like `spec.workers.deployments[0].class`, and is empty
 * for the resource as a whole.
 */
export type Problem = Readonly<{ index: number; path: string; message: string }>;
/** A reference to another resource, which is looked up once every resource has been checked by itself. */
export type Mention = Readonly<{ field: Field; kind: Kind; name: string; key?: string }>;
/** What the rules have found in one apply. */
export type Findings = Readonly<{ problems: Problem[]; mentions: Mention[] }>;

/** Appends a field name, a map key or a list index to a path. */
export function childPath(path: string, step: string | number): string {
  if (typeof step === "number") return `${path}[${step}]`;
  if (!/^[A-Za-z0-9_-]{1,80}$/.test(step)) return `${path}[${quote(step)}]`;
  return path === "" ? step : `${path}.${step}`;
}

const NAME = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

/** Whether the text can name a resource: it must be a DNS label in lower case. */
export function isName(text: string): boolean {
  return NAME.test(text);
}

/** Where a field that is in no file sends its problems, and the text that goes before each of them. */
type Relay = Readonly<{ to: Field; prefix: string }>;

/** A place in one resource of an apply, at which rules report what they find. */
export class Field {
  readonly index: number;
  readonly path: string;
  readonly #findings: Findings;
  readonly #relay: Relay | undefined;

  constructor(findings: Findings, index: number, path = "", relay?: Relay) {
    this.#relay = relay;
    this.#findings = findings;
    this.index = index;
    this.path = path;
  }

  at(...steps: (string | number)[]): Field {
    return new Field(this.#findings, this.index, steps.reduce<string>(childPath, this.path), this.#relay);
  }

  /** Returns the field of the same resource that has this path, as a Problem spells it. */
  atPath(path: string): Field {
    return new Field(this.#findings, this.index, path, this.#relay);
  }

  /**
   * Returns a root for something that is in no file, such as a patched section. Its problems are reported at this
   * field, with the prefix and their own path in the message.
   */
  quoting(prefix: string): Field {
    return new Field(this.#findings, this.index, "", { to: this, prefix });
  }

  /** The number of problems that have been found so far in the whole apply. */
  get problemCount(): number {
    return this.#findings.problems.length;
  }

  report(message: string): void {
    if (this.#relay) this.#relay.to.report(`${this.#relay.prefix}${this.path}: ${message}`);
    else this.#findings.problems.push({ index: this.index, path: this.path, message });
  }

  /** Reports a missing or malformed name, and returns whether the name is valid. */
  requireName(name: string): boolean {
    if (isName(name)) return true;
    const form = "use up to 63 lower-case letters, digits and dashes, with no dash at an end";
    this.report(name === "" ? "is required" : `${quote(name)} is not a name: ${form}`);
    return false;
  }

  /** Returns the given word in lower case, and reports it if it is missing or not among the known ones. */
  choose(given: string, known: readonly string[]): string {
    const choice = given.toLowerCase();
    if (choice === "") {
      this.report(`is required; one of ${known.join(", ")}`);
    } else if (!known.includes(choice)) {
      const guess = nearest(choice, known);
      this.report(`${quote(given)} is not one of ${known.join(", ")}${guess ? `; did you mean ${quote(guess)}?` : ""}`);
    }
    return choice;
  }

  /**
   * Reports a number that is not in the enum, which gRPC lets through. Zero becomes the fallback, and is reported if
   * there is none.
   */
  enumValue<T extends number>(value: T, known: Record<string, T>, fallback?: T): T {
    if (!Object.values(known).includes(value) || (value === 0 && fallback === undefined)) {
      this.report(`${value} is not a known value`);
    }
    return value === 0 ? (fallback ?? value) : value;
  }

  /**
   * Reports each repeated value of the list at this field. `itemField` is the field of each item that holds its value.
   */
  requireDistinct(values: readonly string[], itemField?: string): void {
    const seen = new Set<string>();
    for (const [position, value] of values.entries()) {
      const item = itemField ? this.at(position, itemField) : this.at(position);
      if (value !== "" && seen.has(value)) item.report(`${quote(value)} is given twice; remove or rename one`);
      seen.add(value);
    }
  }

  /** Reports each repeated `name` among the items of the list at this field. */
  requireDistinctNames(items: readonly Readonly<{ name: string }>[]): void {
    const names = items.map(({ name }) => name);
    this.requireDistinct(names, "name");
  }

  /** Records a reference to a resource of the same project, which must then exist. `key` is an entry of a Secret. */
  refersTo(kind: Kind, name: string, key?: string): void {
    if (this.requireName(name)) this.#findings.mentions.push({ field: this, kind, name, ...(key && { key }) });
  }
}
