// Pairs clusters with their classes, and names both. Namespaces become projects, and a class goes into each project
// whose clusters use it, because an oakum class serves only its own.
import { DEFAULT_PROJECT, type Kind, kinds } from "../../libs/api/kinds.js";
import type { Draft } from "./check.js";
import { convertCluster } from "./cluster.js";
import { convertClass } from "./cluster-class.js";
import { type CapiDocument, findDocument, namespaceIn } from "./documents.js";
import { type DraftFields, essential } from "./draft.js";
import { metadataOf } from "./groups.js";
import type { InputNode } from "./input-node.js";
import { Namer } from "./names.js";
import { whyUnfilled } from "./placeholders.js";
import type { Family } from "./repair.js";

type RefuseDocument = (document: CapiDocument, cause: InputNode, reason: string) => void;

const namespaceOf = (document: CapiDocument): string => document.namespace ?? DEFAULT_PROJECT;

/** Gives projects, and the resources in them, names that are valid and distinct. */
class Names {
  readonly #documents: readonly CapiDocument[];
  readonly #projectNamer: Namer;
  readonly #projects = new Map<string, string>();
  readonly #namers = new Map<string, Namer>();

  constructor(documents: readonly CapiDocument[]) {
    this.#documents = documents;
    this.#projectNamer = new Namer([DEFAULT_PROJECT, ...documents.map(namespaceOf)]);
  }

  project(document: CapiDocument): string {
    const namespace = namespaceOf(document);
    const project =
      this.#projects.get(namespace) ?? this.#projectNamer.name(document.root.at("metadata.namespace"), namespace);
    this.#projects.set(namespace, project);
    return project;
  }

  resource(document: CapiDocument, project: string): string {
    const scope = `${document.kind} ${project}`;
    const namer = this.#namers.get(scope) ?? new Namer(this.#documents.map(({ name }) => name));
    this.#namers.set(scope, namer);
    return namer.name(document.root.at("metadata.name"));
  }
}

function draftOf(kind: Kind, document: CapiDocument, name: string, project: string, spec: DraftFields): Draft {
  const metadata = document.root.at("metadata");
  return {
    kind,
    document,
    fields: { metadata: { name: essential(metadata.at("name"), name), project, ...metadataOf(metadata) }, spec },
  };
}

function findClass(
  cluster: CapiDocument,
  classes: readonly CapiDocument[],
  refuse: RefuseDocument,
): CapiDocument | undefined {
  const topology = cluster.root.at("spec.topology");
  const reference = topology.at("class", "classRef.name");
  const name = reference.text() ?? "";
  const namespace = namespaceIn(topology.at("classRef.namespace", "classNamespace")) ?? cluster.namespace;
  const found = findDocument(classes, { kind: "ClusterClass", name, namespace });
  if (found) return found;
  const elsewhere = classes.find((each) => each.name === name)?.namespace;
  const missing = elsewhere
    ? `the ClusterClass ${name} is in the namespace ${elsewhere}, not in ${namespace}; name that in the reference`
    : `the ClusterClass ${name} is not in the files; add it with -f`;
  refuse(cluster, reference, whyUnfilled(name) ?? (name === "" ? "is required" : missing));
  return undefined;
}

export function draftFamilies(
  documents: readonly CapiDocument[],
  { classes, clusters }: Readonly<Record<"classes" | "clusters", readonly CapiDocument[]>>,
  provider: string,
  refuse: RefuseDocument,
): Family[] {
  const names = new Names([...classes, ...clusters]);
  const classOf = new Map(clusters.map((cluster) => [cluster, findClass(cluster, classes, refuse)]));
  return classes.flatMap((document) => {
    const original = convertClass(document, documents, provider);
    const users = clusters.filter((cluster) => classOf.get(cluster) === document);
    const projects = new Set((users.length > 0 ? users : [document]).map((each) => names.project(each)));
    return [...projects].map((project) => {
      const className = names.resource(document, project);
      const draftCluster = (cluster: CapiDocument): Draft =>
        draftOf(
          kinds.cluster,
          cluster,
          names.resource(cluster, project),
          project,
          convertCluster(cluster, original, className),
        );
      return {
        original,
        clusterClass: draftOf(kinds.clusterClass, document, className, project, original.spec),
        clusters: users.filter((cluster) => names.project(cluster) === project).map(draftCluster),
      };
    });
  });
}
