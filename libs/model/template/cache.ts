// Keeps recent results, because a host's templates are rendered again whenever its agent reports.
import { sha256 } from "../../base/digest.js";
import { Template, type TemplateFailure, type TemplateScope } from "./template.js";

const MAX_KEPT_CHARACTERS = 16 * 1024 * 1024;
/** About what an entry costs besides its text. */
const CHARACTERS_PER_ENTRY = 256;

/** A map that is emptied whenever it has become too large. */
class BoundedMap<Value> {
  readonly #entries = new Map<string, Value>();
  #characters = 0;

  get(key: string): Value | undefined {
    return this.#entries.get(key);
  }

  set(key: string, value: Value, characters: number): void {
    if (this.#characters > MAX_KEPT_CHARACTERS) {
      this.#entries.clear();
      this.#characters = 0;
    }
    this.#entries.set(key, value);
    this.#characters += characters + CHARACTERS_PER_ENTRY;
  }
}

const templates = new BoundedMap<Template>();
const results = new BoundedMap<string | TemplateFailure>();

export function templateOf(source: string): Template {
  const known = templates.get(source);
  if (known) return known;
  const template = new Template(source);
  templates.set(source, template, 4 * source.length);
  return template;
}

/** Renders a template. It is given only the variables that it mentions, so that hosts can share the result. */
export function renderTemplate(template: Template, variables: TemplateScope): string | TemplateFailure {
  const scope = Object.fromEntries(Object.entries(variables).filter(([name]) => template.mentions(name)));
  const key = sha256(JSON.stringify([template.source, scope]));
  const known = results.get(key);
  if (known !== undefined) return known;

  const result = template.render(scope);
  if (typeof result === "string") results.set(key, result, result.length);
  // A timeout may be due to a busy machine, so the template gets another try.
  else if (result.kind !== "timeout") results.set(key, result, 0);
  return result;
}
