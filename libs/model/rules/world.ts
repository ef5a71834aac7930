import { type AnyResource, type Entry, type Kind, keyOf } from "../../api/kinds.js";

/** Read access to the stored resources. */
export interface Stored {
  get<T extends AnyResource>(kind: Kind<T>, project: string, name: string): Promise<T | undefined>;
  all<T extends AnyResource>(kind: Kind<T>, project: string): Promise<T[]>;
}

/** Identifies a resource among those of all kinds. */
export function entryKey(kind: Kind, place: Readonly<{ project: string; name: string }>): string {
  return `${kind.name}/${keyOf(place)}`;
}

/** The resources of one apply, laid over the stored ones. Each stored resource is read only once. */
export class AdmissionWorld {
  /** The stored resources that the verdict depends on. The transaction checks that they have not changed. */
  readonly relied = new Map<string, Entry>();
  /** The given resources in which their kind's `admit` or a limit has found a problem. */
  readonly invalid = new Set<AnyResource>();
  /** The warnings that the checks have given so far. */
  readonly warnings: string[] = [];
  /** Whether a server will check the same input next. It knows what is stored, and so which limits apply. */
  readonly isFirstLook: boolean;
  /** Whether some cluster has been found too costly to check. */
  hasCostlyCluster = false;
  /** The bytes by which the clusters checked so far make their machines' settings grow, summed over the machines. */
  addedMachineBytes = 0;
  readonly #stored: Stored | undefined;
  readonly #given = new Map<string, Entry>();
  readonly #read = new Map<string, Promise<AnyResource | undefined>>();
  readonly #listed = new Map<string, Promise<AnyResource[]>>();

  constructor(given: readonly Entry[], stored: Stored | undefined, isFirstLook = false) {
    this.isFirstLook = isFirstLook;
    this.#stored = stored;
    for (const entry of given) this.#given.set(entryKey(entry.kind, entry.resource.metadata), entry);
  }

  get hasServer(): boolean {
    return this.#stored !== undefined;
  }

  /** Returns a resource of the apply. */
  given<T extends AnyResource>(kind: Kind<T>, project: string, name: string): T | undefined {
    return this.#given.get(entryKey(kind, { project, name }))?.resource as T | undefined;
  }

  async stored<T extends AnyResource>(kind: Kind<T>, project: string, name: string): Promise<T | undefined> {
    const key = entryKey(kind, { project, name });
    if (this.#stored && !this.#read.has(key)) this.#read.set(key, this.#stored.get(kind, project, name));
    return (await this.#read.get(key)) as T | undefined;
  }

  async allStored<T extends AnyResource>(kind: Kind<T>, project: string): Promise<T[]> {
    const key = `${kind.name}/${project}`;
    if (this.#stored && !this.#listed.has(key)) this.#listed.set(key, this.#stored.all(kind, project));
    return ((await this.#listed.get(key)) ?? []) as T[];
  }

  /** Returns a resource as it will be after the apply. If that is a stored one, the verdict now relies on it. */
  async find<T extends AnyResource>(kind: Kind<T>, project: string, name: string): Promise<T | undefined> {
    const given = this.given(kind, project, name);
    if (given) return given;
    const resource = await this.stored(kind, project, name);
    if (resource === undefined || resource.metadata.deletingSince) return undefined;
    this.relied.set(entryKey(kind, resource.metadata), { kind, resource });
    return resource;
  }

  /** Returns a resource of the apply or else the stored one, even if it is being deleted. Nothing relies on it. */
  async peek<T extends AnyResource>(kind: Kind<T>, project: string, name: string): Promise<T | undefined> {
    return this.given(kind, project, name) ?? (await this.stored(kind, project, name));
  }

  /** Lists the names of a project's given and stored resources of one kind. */
  async names(kind: Kind, project: string): Promise<string[]> {
    const given = [...this.#given.values()].filter((entry) => entry.kind === kind).map((entry) => entry.resource);
    const all = [...given, ...(await this.allStored(kind, project))];
    const inProject = all.filter(({ metadata }) => metadata.project === project);
    return [...new Set(inProject.map(({ metadata }) => metadata.name))];
  }
}
