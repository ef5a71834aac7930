import type { Machine, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { type Backend, ProviderError } from "../../../libs/backends/backend.js";
import { listSome } from "../../../libs/base/text.js";
import type { VolumeRecord } from "../../../libs/model/machine/volume-records.js";
import { findUnknownInstances } from "../providers/unknown-instances.js";

/**
 * Checks, before a start with volumes that hold data, that they still exist and that no other instance may be writing
 * to them.
 */
export async function requireDetached(
  machine: Whole<Machine>,
  volumes: readonly VolumeRecord[],
  provider: Whole<Provider>,
  backend: Backend,
  hasMachine: (machineUid: string) => boolean,
  signal: AbortSignal,
): Promise<void> {
  if (volumes.length === 0) return;
  const ids = (await backend.resources?.list("volume", signal)) ?? [];
  const lost = volumes.find(({ spec }) => !ids.includes(spec.id));
  if (lost) {
    const remedy = `put it back, or start with an empty one by \`oakum machine remove ${machine.metadata.name} --delete-volumes\``;
    throw new ProviderError(
      "InvalidConfiguration",
      `the provider no longer has Volume ${lost.metadata.name} (${lost.spec.id}); ${remedy}`,
    );
  }

  // An instance that was given up by force, or made after a backup that has been restored, may still have them.
  const unknown = findUnknownInstances(provider, await backend.list(signal), hasMachine);
  if (unknown.length > 0) {
    const names = listSome(unknown.map(({ id }) => id));
    throw new ProviderError(
      "Unreachable",
      `its volumes may still be attached to the unknown instance ${names}; destroy that`,
    );
  }
}
