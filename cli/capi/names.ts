import { isName } from "../../libs/model/manifest/field.js";
import type { InputNode } from "./input-node.js";
import { whyUnfilled } from "./placeholders.js";

const MAX_LENGTH = 63;

function shorten(name: string, length: number): string {
  return name.slice(0, length).replace(/-+$/, "");
}

/** Gives out names that oakum accepts and that differ from each other. Kubernetes allows dots and 253 characters. */
export class Namer {
  readonly #wanted: ReadonlySet<unknown>;
  readonly #given: Set<string>;
  readonly #isValid: (name: string) => boolean;

  /** `wanted` are all the names that will be asked for, so that a valid name never has to give way to a renamed one. */
  constructor(wanted: readonly unknown[], reserved: readonly string[] = [], isValid = isName) {
    this.#wanted = new Set(wanted);
    this.#given = new Set(reserved);
    this.#isValid = isValid;
  }

  /** A name that is missing or has an unfilled placeholder is returned as it is, for validation to refuse. */
  name(part: InputNode, wanted = part.text() ?? ""): string {
    if (wanted === "" || whyUnfilled(wanted)) return wanted;
    const name = this.#isValid(wanted) && !this.#given.has(wanted) ? wanted : this.#freeNameLike(wanted);
    this.#given.add(name);
    if (name !== wanted) {
      const cause = this.#isValid(wanted)
        ? "its own is taken"
        : "names have up to 63 lower-case letters, digits and dashes";
      part.addNote("changed", `renamed to ${name}, as ${cause}`);
    }
    return name;
  }

  #freeNameLike(wanted: string): string {
    const dashed = wanted.toLowerCase().replace(/[^a-z0-9]+/g, "-");
    const stem = shorten(dashed.replace(/^-/, ""), MAX_LENGTH) || "imported";
    let name = stem;
    for (let number = 2; this.#given.has(name) || this.#wanted.has(name); number++) {
      name = `${shorten(stem, MAX_LENGTH - `-${number}`.length)}-${number}`;
    }
    return name;
  }
}
