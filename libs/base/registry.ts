import { quote, suggest } from "./text.js";

/** An extension point, filled by name at start-up. */
export class Registry<T> {
  readonly #what: string;
  readonly #members = new Map<string, T>();

  constructor(what: string) {
    this.#what = what;
  }

  add(name: string, member: T): this {
    if (this.#members.has(name)) throw new Error(`the ${this.#what} ${name} is registered twice`);
    this.#members.set(name, member);
    return this;
  }

  get(name: string): T {
    const member = this.#members.get(name);
    if (member !== undefined) return member;
    throw new Error(`there is no ${this.#what} named ${quote(name)}; ${suggest(name, [...this.#members.keys()])}`);
  }

  all(): T[] {
    return [...this.#members.values()];
  }
}
