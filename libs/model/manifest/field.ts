import type { Kind } from "../../api/kinds.js";
import { nearest, quote } from "../../base/text.js";

/** `path` is like `spec.workers.deployments[0].class`, and empty for the resource as a whole. */
export type Problem = Readonly<{ index: number; path: string; message: string }>;
export type Mention = Readonly<{ field: Field; kind: Kind; name: string; key?: string }>;
export type Findings = Readonly<{ problems: Problem[]; mentions: Mention[] }>;

export function childPath(path: string, step: string | number): string {
  if (typeof step === "number") return `${path}[${step}]`;
  if (!/^[A-Za-z0-9_-]{1,80}$/.test(step)) return `${path}[${quote(step)}]`;
  return path === "" ? step : `${path}.${step}`;
}

const NAME = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

export function isName(text: string): boolean {
  return NAME.test(text);
}

/** A place in one resource of an apply, at which rules report what they find. */
export class Field {
  readonly index: number;
  readonly path: string;
  readonly #findings: Findings;
  readonly #relay: Readonly<{ to: Field; prefix: string }> | undefined;

  constructor(findings: Findings, index: number, path = "", relay?: Readonly<{ to: Field; prefix: string }>) {
    this.#relay = relay;
    this.#findings = findings;
    this.index = index;
    this.path = path;
  }

  at(...steps: (string | number)[]): Field {
    return new Field(this.#findings, this.index, steps.reduce<string>(childPath, this.path), this.#relay);
  }

  /** The root of something that is in no file. What is found in it is reported here, with its own path in the message. */
  quoting(prefix: string): Field {
    return new Field(this.#findings, this.index, "", { to: this, prefix });
  }

  /** In the whole apply, so far. */
  get problemCount(): number {
    return this.#findings.problems.length;
  }

  report(message: string): void {
    if (this.#relay) this.#relay.to.report(`${this.#relay.prefix}${this.path}: ${message}`);
    else this.#findings.problems.push({ index: this.index, path: this.path, message });
  }

  /** Reports a missing or malformed name, and returns whether it is good. */
  requireName(name: string): boolean {
    if (name === "") this.report("is required");
    else if (!isName(name)) {
      this.report(
        `${quote(name)} is not a name: use up to 63 lower-case letters, digits and dashes, with no dash at an end`,
      );
    }
    return isName(name);
  }

  /** Returns one of the known words, given in any case, and reports a missing or unknown one. */
  choose(given: string, known: readonly string[]): string {
    const choice = given.toLowerCase();
    if (choice === "") this.report(`is required; one of ${known.join(", ")}`);
    else if (!known.includes(choice)) {
      const guess = nearest(choice, known);
      this.report(`${quote(given)} is not one of ${known.join(", ")}${guess ? `; did you mean ${quote(guess)}?` : ""}`);
    }
    return choice;
  }

  /** gRPC lets any number through as an enum. Zero becomes the fallback, and is refused if there is none. */
  enumValue<T extends number>(value: T, known: Record<string, T>, fallback?: T): T {
    if (!Object.values(known).includes(value) || (value === 0 && fallback === undefined)) {
      this.report(`${value} is not a known value`);
    }
    return value === 0 ? (fallback ?? value) : value;
  }

  /** Reports each repeat in the list at this field, or in one field of its items. */
  requireDistinct(values: readonly string[], itemField?: string): void {
    const seen = new Set<string>();
    for (const [position, value] of values.entries()) {
      const item = itemField ? this.at(position, itemField) : this.at(position);
      if (value !== "" && seen.has(value)) item.report(`${quote(value)} is given twice; remove or rename one`);
      seen.add(value);
    }
  }

  /** Notes a reference to a resource of the same project, which must then exist. `key` is an entry of a Secret. */
  refersTo(kind: Kind, name: string, key?: string): void {
    if (this.requireName(name)) this.#findings.mentions.push({ field: this, kind, name, ...(key && { key }) });
  }
}
