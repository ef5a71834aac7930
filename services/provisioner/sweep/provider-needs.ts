import type { ClusterInfrastructure, Machine, Provider, Subnet } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import { keyOf, kinds } from "../../../libs/api/kinds.js";
import type { Cache } from "../../../libs/controller/cache.js";
import type { VolumeRecord } from "../../../libs/model/machine/volume-records.js";
import { providerKeyOf } from "../edits/edit.js";
import { flatten } from "../graph/graph.js";
import type { ResourceNode } from "../graph/plan-resources.js";
import { hasResources, planResources } from "../graph/plan-resources.js";
import type { Providers } from "../providers/providers.js";
import { VolumeIndex } from "../volumes/volume-index.js";

/** Looks up in the cache what each Provider should have. It must be made before the cache is loaded. */
export class ProviderNeeds {
  readonly volumes: VolumeIndex;
  readonly #cache: Cache;
  readonly #providers: Providers;
  readonly #machinesWithResources: (providerKey: string) => Whole<Machine>[];
  readonly #machinesWithUid: (uid: string) => Whole<Machine>[];
  readonly #subnets: (providerKey: string) => Whole<Subnet>[];
  readonly #infrastructures: (providerKey: string) => Whole<ClusterInfrastructure>[];

  constructor(cache: Cache, providers: Providers) {
    this.#cache = cache;
    this.#providers = providers;
    this.#machinesWithResources = cache.index(kinds.machine, (machine) =>
      hasResources(machine) ? [providerKeyOf(machine)] : [],
    );
    this.#machinesWithUid = cache.index(kinds.machine, ({ metadata }) => [metadata.uid]);
    this.#subnets = cache.index(kinds.subnet, (subnet) => [providerKeyOf(subnet)]);
    this.#infrastructures = cache.index(kinds.clusterInfrastructure, (infrastructure) => [
      providerKeyOf(infrastructure),
    ]);
    this.volumes = new VolumeIndex(cache);
  }

  /** Returns the Provider as it is now. A sweep is slow, and the Provider may change while it runs. */
  latest(provider: Whole<Provider>): Whole<Provider> {
    return this.#cache.get(kinds.provider, keyOf(provider.metadata)) ?? provider;
  }

  hasMachine(uid: string): boolean {
    return this.#machinesWithUid(uid).length > 0;
  }

  plannedResources(provider: Whole<Provider>): ResourceNode[] {
    const key = keyOf(provider.metadata);
    return planResources({
      owner: this.#providers.ownerOf(provider),
      machines: this.#machinesWithResources(key),
      subnets: this.#subnets(key),
      infrastructures: this.#infrastructures(key),
    });
  }

  /** Returns the ids of all resources in use. A machine can also use a kept volume, by naming it as an existing one. */
  neededIds(provider: Whole<Provider>): Set<string> {
    const volumes = this.#machinesWithResources(keyOf(provider.metadata)).flatMap(({ spec }) =>
      Object.values(spec.volumes),
    );
    return new Set([
      ...flatten(this.plannedResources(provider)).keys(),
      ...this.latest(provider).status.keptInstances.flatMap(({ resources }) => resources),
      ...volumes.map(({ existing }) => existing),
    ]);
  }

  /** Returns the Volumes whose deletion has been requested, and whose disks nothing needs any more. */
  volumesToDelete(provider: Whole<Provider>): VolumeRecord[] {
    const deleted = this.volumes.at(keyOf(provider.metadata)).filter(({ metadata }) => metadata.deletingSince);
    if (deleted.length === 0) return [];
    const needed = this.neededIds(provider);
    return deleted.filter(({ spec }) => !needed.has(spec.id));
  }
}
