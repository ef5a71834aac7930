// Parses an add-on's text into Kubernetes objects, as kubectl would read it.
import { LineCounter, parseAllDocuments, type ScalarTag } from "yaml";
import { quote } from "../../base/text.js";

export type KubernetesObject = Readonly<{
  apiVersion: string;
  kind: string;
  metadata: Readonly<{ name: string; namespace?: string; labels?: Readonly<Record<string, string>> }>;
}>;

/** `leftOut` describes the Helm hooks that must not be applied, and so are not among the objects. */
export type ParsedAddon = Readonly<{ objects: KubernetesObject[]; leftOut: string[] }>;

/**
 * The scalars in which kubectl, which reads YAML 1.1, differs from YAML 1.2. Many manifests have `defaultMode: 0644`.
 */
const KUBECTL_SCALARS: ScalarTag[] = [
  { tag: "tag:yaml.org,2002:int", test: /^0[0-7]+$/, resolve: (text: string) => Number.parseInt(text, 8) },
  { tag: "tag:yaml.org,2002:bool", test: /^(y|Y|yes|Yes|YES|on|On|ON)$/, resolve: () => true },
  { tag: "tag:yaml.org,2002:bool", test: /^(n|N|no|No|NO|off|Off|OFF)$/, resolve: () => false },
].map((tag) => ({ ...tag, default: true }));

const API_VERSION = /^([a-z0-9]([a-z0-9.-]*[a-z0-9])?\/)?[a-z0-9]+$/;
const KIND = /^[A-Za-z][A-Za-z0-9]*$/;
/** A name that the API server accepts as a part of a path. */
const NAME = /^(?!\.\.?$)[^/%\s]{1,253}$/;

const isMap = (value: unknown): value is Readonly<Record<string, unknown>> =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const matches = (value: unknown, form: RegExp): boolean => typeof value === "string" && form.test(value);

/**
 * The Helm hooks that are applied. Any other is for deleting, rolling back or testing a release, or is ignored by Helm.
 */
const INSTALL_HOOKS = ["pre-install", "post-install", "pre-upgrade", "post-upgrade", "crd-install"];

/** `helm template` prints a chart's hooks with its other objects, even the Job that uninstalls the chart. */
function isUnwantedHook({ metadata }: Readonly<Record<string, unknown>>): boolean {
  const hooks = isMap(metadata) && isMap(metadata.annotations) ? metadata.annotations["helm.sh/hook"] : undefined;
  if (typeof hooks !== "string") return false;
  return !hooks.split(",").some((hook) => INSTALL_HOOKS.includes(hook.trim().toLowerCase()));
}

/** A hook needs no name, as it may have a `generateName`. */
function describeHook(hook: Readonly<Record<string, unknown>>, where: string): string {
  const isNamed = matches(hook.kind, KIND) && isMap(hook.metadata) && matches(hook.metadata.name, NAME);
  return isNamed ? describeObject(hook as KubernetesObject) : where;
}

function collectObjects(value: unknown, where: string, found: ParsedAddon): void {
  if (!isMap(value)) throw new Error(`${where} is not a Kubernetes object; give manifests, not a path or a URL`);
  const { kind, items } = value;
  if (matches(kind, /List$/) && Array.isArray(items)) {
    for (const [index, item] of items.entries()) collectObjects(item, `item ${index + 1} of ${where}`, found);
  } else if (isUnwantedHook(value)) {
    found.leftOut.push(describeHook(value, where));
  } else {
    found.objects.push(checkedObject(value, where));
  }
}

function checkedObject(value: Readonly<Record<string, unknown>>, where: string): KubernetesObject {
  const { apiVersion, kind, metadata } = value;
  if (!matches(apiVersion, API_VERSION)) throw new Error(`${where} needs an apiVersion, such as apps/v1`);
  if (!matches(kind, KIND)) throw new Error(`${where} needs a kind, such as Deployment`);
  if (!isMap(metadata) || !matches(metadata.name, NAME)) {
    throw new Error(`${where} needs a metadata.name, with no spaces, / or %`);
  }
  if (metadata.namespace && !matches(metadata.namespace, NAME)) {
    throw new Error(`${where} has a metadata.namespace that is not a name`);
  }
  if (metadata.labels && !isMap(metadata.labels)) throw new Error(`${where} has metadata.labels that are not a map`);
  return value as KubernetesObject;
}

/** Returns a name such as `Deployment kube-system/coredns`. */
export function describeObject({ kind, metadata: { namespace, name } }: KubernetesObject): string {
  return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
}

function requireDistinct(objects: readonly KubernetesObject[]): void {
  const seen = new Set<string>();
  for (const object of objects) {
    // Two versions of one API group hold the same objects.
    const apiGroup = object.apiVersion.replace(/[^/]*$/, "");
    const key = `${apiGroup} ${describeObject(object)}`;
    if (seen.has(key)) throw new Error(`${quote(describeObject(object))} is given twice; remove one`);
    seen.add(key);
  }
}

/** Throws if the text is not valid. Its errors quote no more than an object's name, as the text may be a Secret's. */
export function parseAddon(text: string): ParsedAddon {
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(text, {
    lineCounter,
    merge: true,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: "error",
    customTags: (tags) => [...KUBECTL_SCALARS, ...tags],
  });

  const found: ParsedAddon = { objects: [], leftOut: [] };
  for (const document of documents) {
    const [error] = document.errors;
    const { line } = lineCounter.linePos(error?.pos[0] ?? document.contents?.range[0] ?? 0);
    if (error) throw new Error(`line ${line} is not valid YAML (${error.code.toLowerCase().replaceAll("_", " ")})`);
    let value: unknown;
    try {
      value = document.toJS();
    } catch {
      throw new Error(`the document at line ${line} has aliases that are unknown or too many`);
    }
    if (value !== null) collectObjects(value, `the document at line ${line}`, found);
  }

  if (found.objects.length + found.leftOut.length === 0) {
    throw new Error("it holds no objects; give manifests, or remove it");
  }
  requireDistinct(found.objects);
  return found;
}
