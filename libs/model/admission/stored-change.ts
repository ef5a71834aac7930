import type { SecretKey } from "../../api/index.js";
import { type AnyResource, type Entry, isKind, type Kind, kinds } from "../../api/kinds.js";
import { providerSecretsOf } from "../../api/provider-types.js";
import { gitSecretsOf, projectSecretsOf, secretsOf } from "../../api/uses.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import type { World } from "../rules/world.js";
import { checkPrivateText } from "./private-text.js";

export async function checkChange(entry: Entry, root: Field, world: World): Promise<void> {
  const { project, name } = entry.resource.metadata;
  if ((await world.stored(entry.kind, project, name))?.metadata.deletingSince) {
    root.at("metadata", "name").report(`${entry.kind.name} ${name} is being deleted; apply this once it is gone`);
  }
  await checkPrivateText(entry, root, world);
  if (isKind(entry, kinds.provider)) {
    const type = (await world.stored(kinds.provider, project, name))?.spec.type;
    if (type && type !== entry.resource.spec.type) {
      root.at("spec", "type").report(`cannot be changed from ${type}; declare another Provider and move to it`);
    }
  }
  if (isKind(entry, kinds.gitSource) && world.hasServer) {
    const { spec } = entry.resource;
    spec.paused = (spec.paused ?? (await world.stored(kinds.gitSource, project, name))?.spec.paused) || undefined;
  }
  if (isKind(entry, kinds.secret)) {
    const keepEntry = (user: string, secret: SecretKey | undefined): void => {
      if (secret?.name !== name || entry.resource.status.keys.includes(secret.key)) return;
      root.at("spec", "data").report(`${user} uses the entry ${quote(secret.key)}; keep it`);
    };
    async function keepEntriesOf<T extends AnyResource>(
      kind: Kind<T>,
      usedBy: (user: T) => (SecretKey | undefined)[],
    ): Promise<void> {
      for (const user of await world.allStored(kind, project)) {
        if (world.given(kind, project, user.metadata.name)) continue;
        for (const secret of usedBy(user)) keepEntry(`${kind.name} ${user.metadata.name}`, secret);
      }
    }
    await keepEntriesOf(kinds.hostProfile, ({ spec }) => secretsOf(spec));
    await keepEntriesOf(kinds.provider, ({ spec }) => providerSecretsOf(spec));
    await keepEntriesOf(kinds.hook, ({ spec }) => [spec.token]);
    await keepEntriesOf(kinds.gitSource, gitSecretsOf);
    for (const kept of await world.allStored(kinds.clusterInfrastructure, project)) {
      for (const { secret } of Object.values(kept.spec.addons)) keepEntry(`Cluster ${kept.metadata.name}`, secret);
    }
    for (const { metadata, spec } of await world.allStored(kinds.machineSet, project)) {
      for (const { secret } of Object.values(spec.template?.bootstrap?.files ?? {}))
        keepEntry(`MachineSet ${metadata.name}`, secret);
    }
    if (!world.given(kinds.project, "", project)) {
      const stored = await world.stored(kinds.project, "", project);
      for (const secret of stored ? projectSecretsOf(stored.spec) : []) keepEntry(`Project ${project}`, secret);
    }
  }
}
