// Checks and renders one template in Jinja's syntax, within limits on its steps, its time and its size.
import { messageOf } from "../../base/errors.js";
import { isObject } from "../../base/objects.js";
import { quote, suggest } from "../../base/text.js";
import { TimeLimitError, withinTime } from "../../base/time-limit.js";
import { MAX_RESOURCE_BYTES } from "../manifest/limits.js";
import { createEnvironment, discardEngine, type Environment } from "./engine.js";
import { FILTERS } from "./filters.js";
import { GUARD_FUNCTIONS, withGuards } from "./guards.js";
import { findNames, type Reference, type TemplateNames } from "./references.js";

export type TemplateScope = Readonly<Record<string, unknown>>;

export type TemplateFailure = Readonly<{
  kind: "unknown-name" | "limit" | "timeout" | "error";
  message: string;
  /** The line in the template, if the failure has one. */
  line?: number | undefined;
  /** For an unknown name: the name as it is written, such as `peer.adress`. */
  name?: string;
}>;

const MAX_STEPS = 2_000_000;
/** The limit on steps stops loops. This one stops a single filter that goes through a vast list. */
const MAX_RENDER_MS = 2_000;
const TEMPLATE_NAME = "template";
const BUILT_IN_NAMES = ["range", "dict", "namespace", "cycler", "joiner", "loop", "caller", "varargs", "kwargs"];

const TOO_LARGE: TemplateFailure = { kind: "limit", message: "it grows too large; a result is limited to 1 MiB" };
const TOO_MANY_STEPS = "it takes more than 2,000,000 steps; use smaller loops, or no loop within a loop";

function failureOf(error: unknown): TemplateFailure {
  if (error instanceof TimeLimitError) return { kind: "timeout", message: "it takes more than 2s; use smaller lists" };
  const [, message, line] = /^(.*) \(in template:(\d+)\)/s.exec(messageOf(error)) ?? [];
  // The engine gives each error of its own a line. Any other error is a crash for lack of memory or of stack.
  if (message === undefined) return TOO_LARGE;
  if (message.includes("out of fuel")) return { kind: "limit", message: TOO_MANY_STEPS, line: Number(line) };
  const isLimit = /recursion limit|too many elements/.test(message);
  return { kind: isLimit ? "limit" : "error", message, line: Number(line) };
}

function withEnvironment<T>(work: (environment: Environment) => T): T | TemplateFailure {
  const environment = createEnvironment();
  environment.undefinedBehavior = "strict";
  environment.fuel = MAX_STEPS;
  // With this on, an error would quote the values of variables.
  environment.debug = false;
  environment.removeGlobal("debug");
  // The next three settings are how Ansible renders a template.
  environment.trimBlocks = true;
  environment.keepTrailingNewline = true;
  environment.enablePyCompat();
  for (const [name, filter] of Object.entries(FILTERS)) environment.addFilter(name, filter);

  try {
    const result = withinTime(MAX_RENDER_MS, () => work(environment));
    environment.free();
    return result;
  } catch (error) {
    const failure = failureOf(error);
    if (failure.line === undefined) discardEngine();
    else environment.free();
    return failure;
  }
}

/** Returns the name in a part of a reference, unless that is a subscript which has to be computed. */
function keyOf(part: string): string | undefined {
  return /^\.?([\p{L}\p{N}_]+)$/u.exec(part)?.[1] ?? /^\[["'](.*)["']\]$/.exec(part)?.[1];
}

/** Follows a reference through the scope. Returns the first of its keys that a map lacks, with that map's keys. */
function findMissingKey({ parts }: Reference, scope: TemplateScope): { key: string; known: string[] } | undefined {
  let value: unknown = scope;
  for (const part of parts) {
    const key = keyOf(part);
    if (key === undefined || !isObject(value)) return undefined;
    if (!Object.hasOwn(value, key)) return { key, known: Object.keys(value).sort() };
    value = value[key];
  }
  return undefined;
}

export class Template {
  readonly source: string;
  readonly #names: TemplateNames;
  readonly #guarded: string;

  constructor(source: string) {
    this.source = source;
    this.#names = findNames(source);
    this.#guarded = withGuards(source, this.#names);
  }

  /** Whether the template names a variable anywhere. If it does not, that variable cannot affect the result. */
  mentions(variable: string): boolean {
    return this.#names.mentioned.has(variable);
  }

  /** Whether the template may use one attribute of a variable, by naming it or by taking the variable as a whole. */
  mayUse(variable: string, attribute: string): boolean {
    const uses = this.#names.references.filter(({ parts }) => parts[0] === variable);
    return uses.some(({ parts: [, part = ""] }) => (keyOf(part) ?? attribute) === attribute);
  }

  /**
   * Finds the mistakes that show without rendering, in every branch. `shape` has the variables that the template will
   * see. A map in it lists all the keys that there are, and any other value stands for something that is not known yet.
   */
  check(shape: TemplateScope): TemplateFailure[] {
    const { includeLines, references, locals } = this.#names;
    const failures = withEnvironment((environment) => {
      environment.addTemplate(TEMPLATE_NAME, this.source);
      return this.#findUnknownFunctions(environment);
    });
    if (!Array.isArray(failures)) return [failures];

    for (const line of includeLines) {
      failures.push({ kind: "error", message: "a template cannot read other files; put their text here", line });
    }
    for (const reference of references) {
      const [root = ""] = reference.parts;
      if (locals.has(root) || BUILT_IN_NAMES.includes(root)) continue;
      if (findMissingKey(reference, shape)) failures.push(this.#unknownName(reference, shape));
    }
    return failures;
  }

  render(scope: TemplateScope): string | TemplateFailure {
    // A callback that throws would crash the engine, so the first failure is noted and reported afterwards.
    let guardFailure: TemplateFailure | undefined;
    const result = withEnvironment((environment) => {
      this.#addGuards(environment, scope, (failure) => {
        guardFailure ??= failure;
      });
      return environment.renderNamedStr(TEMPLATE_NAME, this.#guarded, scope);
    });
    if (guardFailure) return guardFailure;
    return typeof result === "string" && Buffer.byteLength(result) > MAX_RESOURCE_BYTES ? TOO_LARGE : result;
  }

  #findUnknownFunctions(environment: Environment): TemplateFailure[] {
    const tokensByNoun = { filter: this.#names.filters, test: this.#names.tests };
    return Object.entries(tokensByNoun).flatMap(([noun, tokens]) =>
      tokens
        .filter(({ text }) => !environment.evalExpr(`name is ${noun}`, { name: text }))
        .map(({ text, line }) => ({ kind: "error", message: `there is no ${noun} named ${text}`, line }) as const),
    );
  }

  #unknownName(reference: Reference, scope: TemplateScope): TemplateFailure {
    const { parts, line } = reference;
    const name = parts.join("");
    const missing = this.#names.locals.has(parts[0] ?? "") ? undefined : findMissingKey(reference, scope);
    let advice = "correct the name, or add `| default(…)`";
    if (missing && missing.key === parts[0]) {
      const hint = /^(ansible|inventory)_/.test(name)
        ? "the host's facts are in host.facts"
        : `a value is values.${name}`;
      advice = `a template sees only values, secrets, host and peers, so ${hint}`;
    } else if (missing) {
      advice = missing.known.length > 0 ? suggest(missing.key, missing.known) : `declare it under ${parts[0]}`;
    }
    return { kind: "unknown-name", message: `${name} is unknown; ${advice}`, line, name };
  }

  #addGuards(environment: Environment, scope: TemplateScope, fail: (failure: TemplateFailure) => void): void {
    const { references, mappedAttributes } = this.#names;
    environment.addGlobal(GUARD_FUNCTIONS.unknown, (index: number) => {
      const reference = references[index];
      if (reference) fail(this.#unknownName(reference, scope));
      return "";
    });
    environment.addGlobal(GUARD_FUNCTIONS.textAsCondition, (index: number) => {
      const { parts = [], line } = references[index] ?? {};
      const message = `${parts.join("")} is text, which counts as true; give it the value false, or add \`| bool\``;
      fail({ kind: "unknown-name", message, line });
      return false;
    });
    environment.addFilter(GUARD_FUNCTIONS.requireItems, (items: unknown, index: number) => {
      const { attribute = "", line } = mappedAttributes[index] ?? {};
      if (Array.isArray(items) && items.includes(undefined)) {
        const message = `an item has no attribute ${quote(attribute)}; correct the name, or add \`default=…\``;
        fail({ kind: "unknown-name", message, line, name: attribute });
      }
      return items;
    });
  }
}
