// Checks an edited Secret against the resources that use it. No message quotes a value.
import type { Secret, SecretKey } from "../../../api/index.js";
import { type AnyResource, declaredKinds, type Kind, kinds, type Whole } from "../../../api/kinds.js";
import { entryOf } from "../../../api/labels.js";
import { cloudConfigProblem } from "../../../backends/boot.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import type { AdmissionWorld } from "../../rules/world.js";

/** `user` is the kind and name of the resource that uses the entry. */
type SecretUse = Readonly<{ user: string; secret: SecretKey | undefined }>;

/** Admission can read only a Secret that is being applied. A stored one is checked when a machine is started. */
async function checkCloudInit({ metadata, spec }: Whole<Secret>, root: Field, world: AdmissionWorld): Promise<void> {
  const project = await world.peek(kinds.project, "", metadata.project);
  const used = project?.spec.instances?.cloudInitSecret;
  if (used?.name !== metadata.name) return;

  const problem = cloudConfigProblem(entryOf(spec.data, used.key) ?? "");
  if (problem) {
    root.at("spec", "data", used.key).report(`is the Project's cloud-init, and is not cloud-config: ${problem}`);
  }
}

/** Returns the stored resources of a kind that can use a project's Secrets. A Project uses those that it contains. */
async function storedUsers(kind: Kind, project: string, world: AdmissionWorld): Promise<AnyResource[]> {
  if (kind.inProject) return world.allStored(kind, project);
  const stored = await world.stored(kind, "", project);
  return stored ? [stored] : [];
}

async function usesByDeclaredKinds(project: string, world: AdmissionWorld): Promise<SecretUse[]> {
  const uses: SecretUse[] = [];
  for (const kind of declaredKinds) {
    if (kind.secretKeys === undefined) continue;
    for (const stored of await storedUsers(kind, project, world)) {
      const { metadata } = stored;
      // The apply replaces this resource, and the references of its new version are checked with it.
      if (world.given(kind, metadata.project, metadata.name)) continue;
      for (const secret of kind.secretKeys(stored)) uses.push({ user: `${kind.name} ${metadata.name}`, secret });
    }
  }
  return uses;
}

/** A patch can choose a cluster's Secrets, so they are read from the resources that are derived from the cluster. */
async function usesByClusters(project: string, world: AdmissionWorld): Promise<SecretUse[]> {
  const uses: SecretUse[] = [];
  for (const { metadata, spec } of await world.allStored(kinds.clusterInfrastructure, project)) {
    for (const { secret } of Object.values(spec.addons)) uses.push({ user: `Cluster ${metadata.name}`, secret });
  }
  for (const { metadata, spec } of await world.allStored(kinds.machineSet, project)) {
    const files = Object.values(spec.template?.bootstrap?.files ?? {});
    for (const { secret } of files) uses.push({ user: `MachineSet ${metadata.name}`, secret });
  }
  return uses;
}

export async function checkSecretChange(edited: Whole<Secret>, root: Field, world: AdmissionWorld): Promise<void> {
  await checkCloudInit(edited, root, world);

  const { project, name } = edited.metadata;
  const uses = [...(await usesByDeclaredKinds(project, world)), ...(await usesByClusters(project, world))];
  for (const { user, secret } of uses) {
    if (secret?.name !== name || edited.status.keys.includes(secret.key)) continue;
    root.at("spec", "data").report(`${user} uses the entry ${quote(secret.key)}; keep it`);
  }
}
