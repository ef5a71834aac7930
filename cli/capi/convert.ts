import { UsageError } from "../../libs/base/errors.js";
import { API_VERSION } from "../../libs/manifest/schema.js";
import type { CapiDocument, Part } from "./documents.js";
import { patchesOf } from "./patches.js";
import {
  bootstrapOf,
  compact,
  type Fields,
  metadataOf,
  schemaOf,
  settingsOf,
  strategyOf,
  timeoutsOf,
} from "./sections.js";

const CORE = /^cluster\.x-k8s\.io\/v1beta[12]$/;
const MARK = "topology.cluster.x-k8s.io/";
const SIMULATED = "simulated";

type Resource = Readonly<{ apiVersion: string; kind: string; metadata: Fields; spec: Fields }>;

const resource = (kind: string, metadata: Fields, spec: Fields): Resource => ({
  apiVersion: API_VERSION,
  kind,
  metadata,
  spec,
});

/** One of Cluster API's own annotations, of which only being there counts for most. */
function mark(metadata: Part, name: string): string | undefined {
  return metadata
    .at("annotations")
    .entries()
    .find(([key]) => key === MARK + name)?.[1]
    .text();
}

class Converter {
  readonly #documents: readonly CapiDocument[];
  readonly #provider: string;
  readonly #used = new Set<CapiDocument>();

  constructor(documents: readonly CapiDocument[], provider: string) {
    this.#documents = documents;
    this.#provider = provider;
  }

  clusterClass(document: CapiDocument, project: string): Resource {
    this.#used.add(document);
    const spec = document.root.at("spec");
    const own = spec.at("controlPlane");
    const template = this.#template(document, own, "KubeadmControlPlaneTemplate");
    this.#template(document, spec.at("infrastructure"));
    this.#template(document, own.at("machineInfrastructure"));
    // The topology's values replace these.
    for (const name of ["replicas", "version", "machineTemplate.infrastructureRef"]) template.at(name).take();
    const inherited = {
      ...timeoutsOf(template.at("machineTemplate.spec", "machineTemplate")),
      strategy: strategyOf(template),
      metadata: metadataOf(template.at("machineTemplate.metadata")),
    };
    const controlPlane = {
      machine: { provider: this.#provider },
      bootstrap: bootstrapOf(template.at("kubeadmConfigSpec"), true),
      ...inherited,
      ...compact(settingsOf(own, own.at("metadata"))),
    };
    const groups = (list: string): Fields[] =>
      spec
        .at(`workers.${list}`)
        .items()
        .map((group) => this.#groupClass(document, group));
    return resource(
      "ClusterClass",
      { name: document.name, project, ...metadataOf(document.root.at("metadata")) },
      {
        provisioner: "kubeadm",
        controlPlane,
        workers: { deployments: groups("machineDeployments"), pools: groups("machinePools") },
        versions: spec.at("kubernetesVersions").take(),
        variables: spec
          .at("variables")
          .items()
          .map((item) => ({
            name: item.at("name").text(),
            required: item.at("required").take(),
            schema: schemaOf(item.at("schema.openAPIV3Schema")),
          })),
        patches: spec.at("patches").items().flatMap(patchesOf),
      },
    );
  }

  cluster(document: CapiDocument): Resource {
    this.#used.add(document);
    const [metadata, spec] = [document.root.at("metadata"), document.root.at("spec")];
    const [topology, network, endpoint] = [
      spec.at("topology"),
      spec.at("clusterNetwork"),
      spec.at("controlPlaneEndpoint"),
    ];
    const values = (list: Part): Fields =>
      Object.fromEntries(list.items().map((item) => [item.at("name").text(), item.at("value").take()]));
    const group = (own: Part): Fields => ({
      name: own.at("name").text(),
      class: own.at("class").text(),
      replicas: own.at("replicas").take(),
      variables: values(own.at("variables.overrides")),
      deferUpgrade: mark(own.at("metadata"), "defer-upgrade") !== undefined,
      holdUpgradeSequence: mark(own.at("metadata"), "hold-upgrade-sequence") !== undefined,
      ...settingsOf(own, own.at("metadata")),
    });
    topology.at("classRef.namespace", "classNamespace").take();
    return resource(
      "Cluster",
      { name: document.name, project: document.namespace, ...metadataOf(metadata) },
      {
        class: topology.at("class", "classRef.name").text(),
        version: topology.at("version").text(),
        variables: values(topology.at("variables")),
        paused: spec.at("paused").take(),
        upgradeConcurrency: mark(metadata, "upgrade-concurrency"),
        endpoint: compact({
          address: endpoint.at("host").text() || undefined,
          port: endpoint.at("port").take() ?? network.at("apiServerPort").take(),
        }),
        network: compact({
          pods: network.at("pods.cidrBlocks").take(),
          services: network.at("services.cidrBlocks").take(),
          serviceDomain: network.at("serviceDomain").take(),
        }),
        controlPlane: group(topology.at("controlPlane")),
        workers: {
          deployments: topology.at("workers.machineDeployments").items().map(group),
          pools: topology.at("workers.machinePools").items().map(group),
        },
      },
    );
  }

  leaveTheRest(): void {
    for (const document of this.#documents.filter((other) => !this.#used.has(other) && other.kind !== "Namespace")) {
      const isOurs = /^Cluster(Class)?$/.test(document.kind) && document.apiVersion.startsWith("cluster.x-k8s.io/");
      document.root.leave(
        !isOurs
          ? "no class uses it, or its kind has no equivalent"
          : CORE.test(document.apiVersion)
            ? "it has no topology"
            : "only v1beta1 and v1beta2 are read",
      );
    }
  }

  #groupClass(owner: CapiDocument, group: Part): Fields {
    this.#template(owner, group.at("template.infrastructure", "infrastructure"));
    const bootstrap = bootstrapOf(
      this.#template(owner, group.at("template.bootstrap", "bootstrap"), "KubeadmConfigTemplate"),
      false,
    );
    return {
      name: group.at("class").text(),
      machine: { provider: this.#provider },
      bootstrap,
      ...settingsOf(group, group.at("template.metadata", "metadata")),
    };
  }

  /** The spec of the template that a section refers to. Only those of a kind that is asked for must be there. */
  #template(owner: CapiDocument, section: Part, wantedKind?: string): Part {
    const {
      kind,
      name,
      namespace = owner.namespace,
    } = (section.at("ref", "templateRef").take() ?? {}) as Partial<Record<string, string>>;
    const found = this.#documents.find(
      (other) =>
        other.kind === kind && other.name === name && (!other.namespace || !namespace || other.namespace === namespace),
    );
    if (wantedKind && kind !== wantedKind)
      throw new UsageError(`ClusterClass ${owner.name} uses a ${kind} where oakum can import only a ${wantedKind}`);
    if (wantedKind && !found)
      throw new UsageError(
        `ClusterClass ${owner.name} refers to ${kind} ${name}, which is not in the files; add it with -f`,
      );
    if (found) this.#used.add(found);
    else section.leave(`${kind} ${name} is not in the files`);
    return (found ?? owner).root.at("spec.template.spec");
  }
}

function zonesIn(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, item]) =>
    key === "variables" ? [] : key === "zones" && Array.isArray(item) ? item.map(String) : zonesIn(item),
  );
}

/** Namespaces become projects. A class goes into each project whose clusters use it, as a class serves only its own. */
export function convert(documents: readonly CapiDocument[], provider: string | undefined): Resource[] {
  const converter = new Converter(documents, provider ?? SIMULATED);
  const core = (kind: string): CapiDocument[] =>
    documents.filter((document) => document.kind === kind && CORE.test(document.apiVersion));
  const clusters = core("Cluster").filter(({ root }) => root.at("spec.topology").exists);
  const classOf = ({ root, namespace, name }: CapiDocument): CapiDocument => {
    const topology = root.at("spec.topology");
    const [wanted, place] = [
      topology.at("class", "classRef.name").value,
      topology.at("classRef.namespace", "classNamespace").value ?? namespace,
    ];
    const found = core("ClusterClass").find(
      (other) => other.name === wanted && (!other.namespace || !place || other.namespace === place),
    );
    if (found) return found;
    throw new UsageError(`Cluster ${name} uses the ClusterClass ${wanted}, which is not in the files; add it with -f`);
  };
  const classes = core("ClusterClass").flatMap((document) => {
    const users = clusters.filter((cluster) => classOf(cluster) === document);
    return [...new Set((users.length > 0 ? users : [document]).map(({ namespace }) => namespace ?? "default"))].map(
      (project) => converter.clusterClass(document, project),
    );
  });
  const converted = [...classes, ...clusters.map((cluster) => classOf(cluster) && converter.cluster(cluster))];
  converter.leaveTheRest();

  const projects = [...new Set(classes.map(({ metadata }) => String(metadata.project)))];
  const zones = [...new Set(zonesIn(converted.map(({ spec }) => spec)))].sort();
  return [
    ...projects.filter((name) => name !== "default").map((name) => resource("Project", { name }, {})),
    ...(provider
      ? []
      : projects.map((project) => resource("Provider", { name: SIMULATED, project }, { type: SIMULATED, zones }))),
    ...converted,
  ];
}
