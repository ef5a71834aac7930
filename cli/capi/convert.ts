// The import from end to end. It reads and writes nothing itself.
import { isIP } from "node:net";
import type { ClusterSpec } from "../../libs/api/index.js";
import { DEFAULT_PROJECT, type Entry, isKind, kinds } from "../../libs/api/kinds.js";
import { API_VERSION } from "../../libs/api/schema.js";
import { groupClassesOf } from "../../libs/api/uses.js";
import { whyUnsupported } from "../../libs/model/kubernetes/support.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { InvalidManifestError, type ManifestProblem, type Source } from "../../libs/model/manifest/source.js";
import { type CapiDocument, type Finding, readDocuments } from "./documents.js";
import type { Fields } from "./draft.js";
import { draftFamilies } from "./families.js";
import type { Part } from "./part.js";
import { type Environment, whyUnfilled } from "./placeholders.js";
import { repair } from "./repair.js";

export interface Import {
  readonly manifests: readonly Fields[];
  /** In the order of the documents. */
  readonly findings: readonly Finding[];
  /** The names of the variables that were filled in from the environment. */
  readonly variables: readonly string[];
}

const CORE = /^cluster\.x-k8s\.io\/v1beta[12]$/;
const SIMULATED = "simulated";

function isOurKind({ kind, apiVersion }: CapiDocument): boolean {
  return (kind === "Cluster" || kind === "ClusterClass") && /^$|^cluster\.x-k8s\.io/.test(apiVersion);
}

/** Why a class or a cluster is not even tried. */
function whyUnreadable(document: CapiDocument, all: readonly CapiDocument[]): string | undefined {
  if (!CORE.test(document.apiVersion)) return "only cluster.x-k8s.io/v1beta1 and v1beta2 are read";
  if (document.kind === "Cluster" && !document.root.at("spec.topology").exists) {
    return "has no spec.topology; only a cluster that is made from a ClusterClass can be imported";
  }
  const first = all.find(
    ({ title, namespace, root }) => title === document.title && namespace === document.namespace && !root.isLeft,
  );
  return first === document ? undefined : "is declared twice, and the first is imported";
}

function leaveUnused(document: CapiDocument, entries: readonly Entry[]): void {
  const { kind, name, root } = document;
  if (kind === "Namespace" && entries.some(({ resource }) => resource.metadata.project === name)) return;
  const isAddon = kind === "ClusterResourceSet" || kind === "HelmChartProxy";
  root.leave(
    isAddon
      ? "oakum brings a pod network of its own; declare other add-ons in the class's infrastructure.addons"
      : "no class uses it, or its kind has no equivalent",
  );
}

/** What stands between a valid cluster and one that runs on real hosts. */
function advise({ root }: CapiDocument, { version, endpoint }: ClusterSpec, isSimulated: boolean): void {
  const obstacle = whyUnsupported(version);
  if (obstacle) root.at("spec.topology.version").remark("advice", `${obstacle.cause}; ${obstacle.remedy}`);
  const address = endpoint?.address ?? "";
  const spec = root.at("spec");
  if (isIP(address) !== 0) {
    spec.remark(
      "advice",
      `the new control plane will hold ${address} for its API; change endpoint.address if that is still in use`,
    );
  } else if (address !== "") {
    spec.remark("advice", `${address} must lead to the new control plane, through a balancer of your own`);
  } else if (!isSimulated) {
    spec.remark("advice", "has no address for its API; set endpoint.address unless the provider supplies one");
  }
}

function zonesIn(entry: Entry): string[] {
  if (isKind(entry, kinds.clusterClass)) return groupClassesOf(entry.resource.spec).flatMap(({ zones }) => zones);
  if (!isKind(entry, kinds.cluster)) return [];
  const { controlPlane, workers } = entry.resource.spec;
  return [controlPlane, ...(workers?.deployments ?? []), ...(workers?.pools ?? [])].flatMap(
    (group) => group?.zones ?? [],
  );
}

/** The projects that the entries are in, and the simulated provider of each. */
function surroundingsOf(entries: readonly Entry[], isSimulated: boolean): Fields[] {
  const manifests: Fields[] = [];
  for (const project of new Set(entries.map(({ resource }) => resource.metadata.project))) {
    if (project !== DEFAULT_PROJECT) {
      manifests.push({ apiVersion: API_VERSION, kind: "Project", metadata: { name: project }, spec: {} });
    }
    if (!isSimulated) continue;
    const zones = [
      ...new Set(entries.filter(({ resource }) => resource.metadata.project === project).flatMap(zonesIn)),
    ];
    const spec = { type: SIMULATED, ...(zones.length > 0 && { zones: zones.sort() }) };
    manifests.push({ apiVersion: API_VERSION, kind: "Provider", metadata: { name: SIMULATED, project }, spec });
  }
  return manifests;
}

/** A refusal stops at its first cause, but the user should learn of all the variables that a cluster needs at once. */
function unfilledIn(cluster: CapiDocument): ManifestProblem[] {
  return ["metadata.name", "spec.topology.version"].flatMap((path) => {
    const part = cluster.root.at(path);
    const text = whyUnfilled(String(part.value));
    return text ? [cluster.describe({ kind: "leftOut", part, text })] : [];
  });
}

/** Throws InvalidManifestError if nothing can be imported, or if the files have clusters of a class and none of them can. */
export async function convert(
  sources: readonly Source[],
  environment: Environment,
  provider?: string,
): Promise<Import> {
  const { documents, variables } = await readDocuments(sources, environment);
  const refusals: ManifestProblem[] = [];
  function refuse(document: CapiDocument, part: Part, text: string): void {
    refusals.push(document.describe({ kind: "leftOut", part, text }));
    document.root.leave(part === document.root ? text : `all of it, for its ${part.path}: ${text}`);
  }

  const ours = documents.filter(isOurKind);
  for (const document of ours) {
    const reason = whyUnreadable(document, ours);
    if (reason) refuse(document, document.root, reason);
    document.isUsed = true;
  }
  const classes = ours.filter(({ kind, root }) => kind === "ClusterClass" && !root.isLeft);
  const clusters = ours.filter(({ kind, root }) => kind === "Cluster" && !root.isLeft);
  const families = draftFamilies(documents, { classes, clusters }, provider ?? SIMULATED, refuse);
  const repaired = await repair(families, ({ document }, part, text) => refuse(document, part, text));

  const entries = [...repaired.values()];
  if (entries.length === 0 || (clusters.length > 0 && clusters.every(({ root }) => root.isLeft))) {
    const at = { file: sources[0]?.file ?? "", line: 1, column: 1 };
    const nothing = { at, field: "", message: "the files have no Cluster API ClusterClass or Cluster" };
    throw new InvalidManifestError(refusals.length > 0 ? [...refusals, ...clusters.flatMap(unfilledIn)] : [nothing]);
  }
  const isSimulated = provider === undefined;
  for (const [{ document }, entry] of repaired) {
    if (isKind(entry, kinds.cluster)) advise(document, entry.resource.spec, isSimulated);
  }
  for (const document of documents) {
    if (!document.isUsed) leaveUnused(document, entries);
  }
  return {
    manifests: [
      ...surroundingsOf(entries, isSimulated),
      ...entries.map((entry) => ({ ...printResource(entry), status: undefined })),
    ],
    findings: documents.flatMap((document) => {
      const findings = document.root.notes().map((note) => document.describe(note));
      return findings.sort((a, b) => a.at.line - b.at.line || a.at.column - b.at.column);
    }),
    variables,
  };
}
