// Makes one profile specific to one host: drops the entries whose conditions are false, and renders its templates.
import { HostProfileSpec, type PeerSelector } from "../../../api/index.js";
import { messageOf } from "../../../base/errors.js";
import { Field, type Findings } from "../../manifest/field.js";
import { entryId, hasOnlyAttributes, isEditedFile, orderedEntriesOf } from "../../profile/entries.js";
import { type HostView, type PeerView, UNKNOWN } from "../../profile/host-view.js";
import type { Values } from "../../profile/values.js";
import { renderTemplate, templateOf } from "../../template/cache.js";
import type { Template, TemplateFailure } from "../../template/template.js";
import type { SecretLookup, TemplateField } from "./area-rules.js";
import { conditionalEntriesOf, evaluateCondition, hasConditions } from "./conditions.js";
import { describeTemplateFailure, templateFieldsOf } from "./template-fields.js";

/** The variables whose values can be made up, for a host that does not exist yet or a Secret that cannot be read. */
export type GuessedVariable = "host" | "peers" | "secrets";

/** What a profile is rendered with, besides the values. */
export type RenderInputs = Readonly<{
  host: HostView;
  peersOf(selector: PeerSelector): readonly PeerView[];
  lookUpSecret: SecretLookup;
  /** A failure that may be due only to one of these variables is no problem, and leaves the text unknown. */
  guessed?: readonly GuessedVariable[];
}>;

export type RenderedProfile = Readonly<{
  spec: HostProfileSpec;
  /** The ids of the entries whose conditions are false. */
  skipped: readonly string[];
  /** The ids of the entries that are skipped only because a new host has yet to report what their conditions need. */
  undecided: readonly string[];
  /** Each has the path of its field, which starts with `spec`. */
  problems: readonly Readonly<{ path: string; message: string }>[];
}>;

/** The text of a file in a plan, if it depends on what a new host has yet to report. */
const UNKNOWN_TEXT = `${UNKNOWN}\n`;

const MAX_RENDERED_CHARACTERS = 8 * 1024 * 1024;

const dynamicSpecs = new WeakMap<HostProfileSpec, boolean>();

/** Whether a profile can differ from host to host. */
export function isDynamic(spec: HostProfileSpec): boolean {
  const isKnownDynamic = dynamicSpecs.get(spec) ?? (hasConditions(spec) || templateFieldsOf(spec).length > 0);
  dynamicSpecs.set(spec, isKnownDynamic);
  return isKnownDynamic;
}

function mapValues<From, To>(map: Readonly<Record<string, From>>, change: (value: From) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));
}

/** The engine's own messages can quote what they were working on, so only their first words are safe with a Secret. */
function withoutDetails(failure: TemplateFailure): TemplateFailure {
  if (failure.kind !== "error") return failure;
  return {
    ...failure,
    message: `${failure.message.replace(/:.*/s, "")}; the details are left out, as it uses a Secret`,
  };
}

function describeConditionFailure(error: unknown): string {
  const [, key] = /^field not found: (.*)$/s.exec(messageOf(error)) ?? [];
  return key === undefined ? messageOf(error) : `${key} is unknown; correct the name, or test for it first with has(…)`;
}

class ProfileRenderer {
  readonly #original: HostProfileSpec;
  readonly #spec: HostProfileSpec;
  readonly #inputs: RenderInputs;
  /** What both conditions and templates see. */
  readonly #variables: Readonly<Record<string, unknown>>;
  readonly #findings: Findings = { problems: [], mentions: [] };
  readonly #root = new Field(this.#findings, 0, "spec");
  readonly #skipped: string[] = [];
  readonly #undecided: string[] = [];
  #renderedCharacters = 0;
  #hasHitLimit = false;

  constructor(spec: HostProfileSpec, values: Values, inputs: RenderInputs) {
    this.#original = spec;
    this.#spec = HostProfileSpec.fromPartial(spec);
    this.#inputs = inputs;
    this.#variables = { values, host: inputs.host, peers: mapValues(spec.peers, inputs.peersOf) };
  }

  render(): RenderedProfile {
    const { when } = this.#original;
    const isInForce = when === undefined || this.#isTrue(when, "all entries", this.#root);
    if (isInForce) {
      this.#dropSkippedEntries();
      for (const field of templateFieldsOf(this.#spec)) if (!this.#hasHitLimit) this.#renderField(field);
    } else {
      this.#skipped.push(...orderedEntriesOf(this.#spec).map(({ id }) => id));
    }
    const spec = isInForce ? this.#spec : HostProfileSpec.create();
    return { spec, skipped: this.#skipped, undecided: this.#undecided, problems: this.#findings.problems };
  }

  #isTrue(when: string, id: string, field: Field): boolean {
    const { host, guessed = [] } = this.#inputs;
    if (host.facts === undefined && /\b(facts|address(es)?)\b/.test(when)) {
      this.#undecided.push(id);
      return false;
    }
    try {
      return evaluateCondition(when, this.#variables);
    } catch (error) {
      const mayBeDueToGuess = /\blabels\b|\[/.test(when) && guessed.some((name) => when.includes(name));
      if (!mayBeDueToGuess) field.at("when").report(describeConditionFailure(error));
      // Its templates may need what the condition tests for, so rendering them would only give false problems.
      return false;
    }
  }

  #dropSkippedEntries(): void {
    const { files } = this.#spec;
    const editedPaths = Object.keys(files).filter((path) => files[path] && isEditedFile(files[path]));
    for (const entry of conditionalEntriesOf(this.#spec)) {
      const isPartOfSkipped = this.#skipped.some((id) => entry.id.startsWith(`${id}, `));
      if (isPartOfSkipped) continue;
      if (this.#isTrue(entry.when, entry.id, this.#root.at(...entry.path))) {
        entry.keep();
      } else {
        entry.remove();
        this.#skipped.push(entry.id);
      }
    }
    // A file whose blocks and lines have all been skipped is not this profile's concern on this host.
    for (const path of editedPaths) {
      if (files[path] === undefined || !hasOnlyAttributes(files[path])) continue;
      delete files[path];
      this.#skipped.push(entryId("file", path));
    }
  }

  #mayBeDueToGuess(template: Template, { kind, name = "" }: TemplateFailure): boolean {
    const usesGuess = (this.#inputs.guessed ?? []).some((variable) => template.mentions(variable));
    if (kind === "unknown-name") return usesGuess && /\blabels\b|\[/.test(name);
    return usesGuess && kind === "error";
  }

  /** Returns undefined if the text cannot be known yet. */
  #textOf(template: Template): string | TemplateFailure | undefined {
    const { host, lookUpSecret } = this.#inputs;
    if (host.facts === undefined && template.mayUse("host", "facts")) return undefined;

    const declaredSecrets = template.mentions("secrets") ? this.#original.secrets : {};
    const secrets = mapValues(declaredSecrets, ({ name, key }) => lookUpSecret(name, key));
    const result = renderTemplate(template, { ...this.#variables, secrets });
    if (typeof result === "string") return result;
    if (this.#mayBeDueToGuess(template, result)) return undefined;
    return template.mentions("secrets") ? withoutDetails(result) : result;
  }

  #renderField({ path, text, isAlwaysTemplate, check, store }: TemplateField): void {
    const field = this.#root.at(...path);
    const template = templateOf(text);
    const usesSecret = template.mentions("secrets");
    const result = this.#textOf(template);
    if (result === undefined) {
      store(isAlwaysTemplate ? UNKNOWN_TEXT : UNKNOWN, usesSecret);
      return;
    }
    if (typeof result !== "string") {
      field.report(describeTemplateFailure(result));
      // One template that runs into a limit is enough, and each further one would take as long.
      this.#hasHitLimit = result.kind === "limit" || result.kind === "timeout";
      return;
    }

    const isGuessed = (this.#inputs.guessed ?? []).some((variable) => template.mentions(variable));
    if (!isGuessed) check?.(result, field);
    store(result, usesSecret);
    this.#renderedCharacters += result.length;
    this.#hasHitLimit = this.#renderedCharacters > MAX_RENDERED_CHARACTERS;
    if (this.#hasHitLimit) field.report("the templates of one profile are limited to 8 MiB in all");
  }
}

/** It throws if a Secret is missing. `loadConditionsFor` must have been called for the profile. */
export function renderProfile(spec: HostProfileSpec, values: Values, inputs: RenderInputs): RenderedProfile {
  if (!isDynamic(spec)) return { spec, skipped: [], undecided: [], problems: [] };
  return new ProfileRenderer(spec, values, inputs).render();
}
