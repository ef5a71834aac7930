// Converts a ClusterClass, with the templates that it refers to.
import type { GroupList } from "../../libs/model/cluster/blueprint.js";
import { bootstrapOf, rolesOf } from "./bootstrap.js";
import { type CapiDocument, findDocument, namespaceIn } from "./documents.js";
import { carry, compact, type DraftFields, essential } from "./draft.js";
import { metadataOf, nodeLabelsOf, settingsOf, strategyOf, timeoutsOf } from "./groups.js";
import { InputNode } from "./input-node.js";
import { Namer } from "./names.js";
import { type PatchedGroup, patchesOf } from "./patches.js";
import { variablesOf } from "./variables.js";

export interface ConvertedClass {
  readonly document: CapiDocument;
  readonly spec: DraftFields;
  readonly groups: readonly PatchedGroup[];
  /** The spec of the template of the class's infrastructure cluster. */
  readonly infrastructure: InputNode | undefined;
}

export const WORKER_LISTS = { deployments: "workers.machineDeployments", pools: "workers.machinePools" } as const;

type ClassContext = Readonly<{ owner: CapiDocument; documents: readonly CapiDocument[]; provider: string }>;

/** Returns the template that a section refers to, and marks it as used. */
function findTemplate({ owner, documents }: ClassContext, section: InputNode): CapiDocument | undefined {
  const reference = section.at("ref", "templateRef");
  if (!reference.exists) return undefined;
  reference.take();
  const kind = reference.at("kind").text() ?? "";
  const name = reference.at("name").text();
  const found = findDocument(documents, {
    kind,
    name,
    namespace: namespaceIn(reference.at("namespace")) ?? owner.namespace,
  });
  if (found === undefined) {
    return reference.leaveOut(`${kind} ${name} is not in the files; add it with -f to import its settings`);
  }
  if (!kind.endsWith("Template")) return reference.leaveOut(`${kind} ${name} is not a template`);
  found.isUsed = true;
  return found;
}

/** Leaves out the template of the old platform that a section refers to, and returns that template's spec. */
function leaveOutInfrastructure(context: ClassContext, section: InputNode): InputNode | undefined {
  const template = findTemplate(context, section);
  template?.root.leaveOut("describes the old platform; machines come from oakum's own providers");
  return template?.root.at("spec.template.spec");
}

/** Returns the spec of a group's kubeadm template. With any other installer, the group gets kubeadm's defaults. */
function kubeadmTemplate(context: ClassContext, section: InputNode, kind: string): InputNode | undefined {
  const template = findTemplate(context, section);
  const given = section.at("ref.kind", "templateRef.kind").text();
  if (given === kind) return template?.root.at("spec.template.spec");
  section.addNote("changed", `its nodes are set up by kubeadm with its defaults${given ? `, not by ${given}` : ""}`);
  return template?.root.leaveOut(`only the settings of a ${kind} carry over`);
}

function convertControlPlane(context: ClassContext, section: InputNode): [DraftFields, PatchedGroup] {
  leaveOutInfrastructure(context, section.at("machineInfrastructure"));
  const found = kubeadmTemplate(context, section, "KubeadmControlPlaneTemplate");
  const template = found ?? new InputNode(undefined, section.position);
  // In Cluster API too, the topology's values replace these.
  for (const name of ["replicas", "version", "machineTemplate.infrastructureRef"]) template.at(name).take();
  const config = template.at("kubeadmConfigSpec");
  const metadata = [template.at("machineTemplate.metadata"), section.at("metadata")];
  const fields = {
    machine: { provider: context.provider },
    roles: rolesOf(config),
    bootstrap: { ...bootstrapOf(config, true), nodeLabels: nodeLabelsOf(...metadata) },
    metadata: metadataOf(...metadata),
    ...timeoutsOf(template.at("machineTemplate.spec", "machineTemplate")),
    strategy: strategyOf(template),
    ...settingsOf(section),
  };
  return [fields, { list: "controlPlane", oldName: "", name: "", config: found && config }];
}

function convertWorkers(
  context: ClassContext,
  list: GroupList,
  sections: readonly InputNode[],
): [unknown, PatchedGroup][] {
  const namer = new Namer(sections.map((section) => section.at("class").text()));
  return sections.map((section) => {
    leaveOutInfrastructure(context, section.at("template.infrastructure", "infrastructure"));
    const config = kubeadmTemplate(context, section.at("template.bootstrap", "bootstrap"), "KubeadmConfigTemplate");
    const metadata = section.at("template.metadata", "metadata");
    const oldName = section.at("class").text() ?? "";
    const name = namer.name(section.at("class"));
    const fields = {
      name: oldName === "" ? "" : essential(section.at("class"), name),
      machine: { provider: context.provider },
      bootstrap: { ...(config && bootstrapOf(config, false)), nodeLabels: nodeLabelsOf(metadata) },
      metadata: metadataOf(metadata),
      ...settingsOf(section),
    };
    return [carry(section, fields), { list, oldName, name, config }];
  });
}

export function convertClass(
  owner: CapiDocument,
  documents: readonly CapiDocument[],
  provider: string,
): ConvertedClass {
  const context = { owner, documents, provider };
  const spec = owner.root.at("spec");
  const [controlPlane, controlPlaneGroup] = convertControlPlane(context, spec.at("controlPlane"));
  const deployments = convertWorkers(context, "deployments", spec.at(WORKER_LISTS.deployments).items());
  const pools = convertWorkers(context, "pools", spec.at(WORKER_LISTS.pools).items());
  const groups = [controlPlaneGroup, ...[...deployments, ...pools].map(([, group]) => group)];
  return {
    document: owner,
    groups,
    infrastructure: leaveOutInfrastructure(context, spec.at("infrastructure")),
    spec: {
      provisioner: "kubeadm",
      controlPlane,
      workers: compact({ deployments: deployments.map(([fields]) => fields), pools: pools.map(([fields]) => fields) }),
      versions: carry(spec.at("kubernetesVersions")),
      variables: variablesOf(spec.at("variables")),
      patches: patchesOf(spec.at("patches"), groups),
    },
  };
}
