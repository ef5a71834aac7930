// Converts Cluster API objects to manifests, from the text of the files to the result. It does no I/O.
import { isIP } from "node:net";
import type { ClusterSpec } from "../../libs/api/index.js";
import { DEFAULT_PROJECT, type Entry, isKind, kinds } from "../../libs/api/kinds.js";
import { API_VERSION } from "../../libs/api/schema.js";
import { groupClassesOf } from "../../libs/api/uses.js";
import { whyUnsupported } from "../../libs/model/kubernetes/support.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { InvalidManifestError, type ManifestProblem, type Source } from "../../libs/model/manifest/source.js";
import { type CapiDocument, type ImportFinding, readDocuments } from "./documents.js";
import type { DraftFields } from "./draft.js";
import { draftFamilies } from "./families.js";
import type { InputNode } from "./input-node.js";
import { type TemplateVariables, whyUnfilled } from "./placeholders.js";
import { repair } from "./repair.js";

export interface Import {
  readonly manifests: readonly DraftFields[];
  /** The notes for the user, in the order of the documents. */
  readonly findings: readonly ImportFinding[];
  /** The names of the variables that were filled in from the environment. */
  readonly variables: readonly string[];
}

const SUPPORTED_API_VERSION = /^cluster\.x-k8s\.io\/v1beta[12]$/;
const SIMULATED = "simulated";

function isClusterOrClass({ kind, apiVersion }: CapiDocument): boolean {
  return (kind === "Cluster" || kind === "ClusterClass") && /^$|^cluster\.x-k8s\.io/.test(apiVersion);
}

/** Returns why a class or a cluster cannot be converted at all, if it cannot. */
function whyUnreadable(document: CapiDocument, all: readonly CapiDocument[]): string | undefined {
  if (!SUPPORTED_API_VERSION.test(document.apiVersion)) return "only cluster.x-k8s.io/v1beta1 and v1beta2 are read";
  if (document.kind === "Cluster" && !document.root.at("spec.topology").exists) {
    return "has no spec.topology; only a cluster that is made from a ClusterClass can be imported";
  }
  const first = all.find(
    ({ title, namespace, root }) => title === document.title && namespace === document.namespace && !root.isLeftOut,
  );
  return first === document ? undefined : "is declared twice, and the first is imported";
}

function leaveOutUnused(document: CapiDocument, entries: readonly Entry[]): void {
  const { kind, name, root } = document;
  if (kind === "Namespace" && entries.some(({ resource }) => resource.metadata.project === name)) return;
  const isAddon = kind === "ClusterResourceSet" || kind === "HelmChartProxy";
  root.leaveOut(
    isAddon
      ? "oakum brings a pod network of its own; declare other add-ons in the class's infrastructure.addons"
      : "no class uses it, or its kind has no equivalent",
  );
}

/** Notes what the user must still do before a valid cluster can run on real hosts. */
function advise({ root }: CapiDocument, { version, endpoint }: ClusterSpec, isSimulated: boolean): void {
  const obstacle = whyUnsupported(version);
  if (obstacle) root.at("spec.topology.version").addNote("advice", `${obstacle.cause}; ${obstacle.remedy}`);

  const address = endpoint?.address ?? "";
  const spec = root.at("spec");
  if (isIP(address) !== 0) {
    spec.addNote(
      "advice",
      `the new control plane will hold ${address} for its API; change endpoint.address if that is still in use`,
    );
  } else if (address !== "") {
    spec.addNote("advice", `${address} must lead to the new control plane, through a balancer of your own`);
  } else if (!isSimulated) {
    spec.addNote("advice", "has no address for its API; set endpoint.address unless the provider supplies one");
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

/** Returns the Projects that the entries are in, and a simulated Provider for each if no provider was named. */
function supportingManifests(entries: readonly Entry[], isSimulated: boolean): DraftFields[] {
  const manifests: DraftFields[] = [];
  for (const project of new Set(entries.map(({ resource }) => resource.metadata.project))) {
    if (project !== DEFAULT_PROJECT) {
      manifests.push({ apiVersion: API_VERSION, kind: "Project", metadata: { name: project }, spec: {} });
    }
    if (!isSimulated) continue;

    const inProject = entries.filter(({ resource }) => resource.metadata.project === project);
    const zones = [...new Set(inProject.flatMap(zonesIn))].sort();
    const spec = zones.length > 0 ? { type: SIMULATED, zones } : { type: SIMULATED };
    manifests.push({ apiVersion: API_VERSION, kind: "Provider", metadata: { name: SIMULATED, project }, spec });
  }
  return manifests;
}

/** A refusal stops at its first cause, but the user should learn at once of all the variables that a cluster needs. */
function findUnfilled(cluster: CapiDocument): ManifestProblem[] {
  return ["metadata.name", "spec.topology.version"].flatMap((path) => {
    const part = cluster.root.at(path);
    const text = whyUnfilled(String(part.value));
    return text ? [cluster.describe({ kind: "leftOut", part, text })] : [];
  });
}

function findingsIn(document: CapiDocument): ImportFinding[] {
  const findings = document.root.notes().map((note) => document.describe(note));
  return findings.sort((a, b) => a.at.line - b.at.line || a.at.column - b.at.column);
}

function nothingToImport(sources: readonly Source[]): ManifestProblem {
  const at = { file: sources[0]?.file ?? "", line: 1, column: 1 };
  return { at, field: "", message: "the files have no Cluster API ClusterClass or Cluster" };
}

/**
 * Throws an InvalidManifestError if nothing can be imported, or if the files have clusters of a class and none of them
 * can be.
 */
export async function convert(
  sources: readonly Source[],
  environment: TemplateVariables,
  provider?: string,
): Promise<Import> {
  const { documents, variables } = await readDocuments(sources, environment);
  const refusals: ManifestProblem[] = [];
  function refuse(document: CapiDocument, part: InputNode, text: string): void {
    refusals.push(document.describe({ kind: "leftOut", part, text }));
    document.root.leaveOut(part === document.root ? text : `all of it, for its ${part.path}: ${text}`);
  }

  const convertible = documents.filter(isClusterOrClass);
  for (const document of convertible) {
    const reason = whyUnreadable(document, convertible);
    if (reason) refuse(document, document.root, reason);
    document.isUsed = true;
  }
  const classes = convertible.filter(({ kind, root }) => kind === "ClusterClass" && !root.isLeftOut);
  const clusters = convertible.filter(({ kind, root }) => kind === "Cluster" && !root.isLeftOut);
  const families = draftFamilies(documents, { classes, clusters }, provider ?? SIMULATED, refuse);
  const repaired = await repair(families, ({ document }, part, text) => refuse(document, part, text));

  const entries = [...repaired.values()];
  const areAllClustersRefused = clusters.length > 0 && clusters.every(({ root }) => root.isLeftOut);
  if (entries.length === 0 || areAllClustersRefused) {
    if (refusals.length === 0) throw new InvalidManifestError([nothingToImport(sources)]);
    throw new InvalidManifestError([...refusals, ...clusters.flatMap(findUnfilled)]);
  }

  const isSimulated = provider === undefined;
  for (const [{ document }, entry] of repaired) {
    if (isKind(entry, kinds.cluster)) advise(document, entry.resource.spec, isSimulated);
  }
  for (const document of documents.filter(({ isUsed }) => !isUsed)) leaveOutUnused(document, entries);

  const converted = entries.map((entry) => ({ ...printResource(entry), status: undefined }));
  return {
    manifests: [...supportingManifests(entries, isSimulated), ...converted],
    findings: documents.flatMap(findingsIn),
    variables,
  };
}
