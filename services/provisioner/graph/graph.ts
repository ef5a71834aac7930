// The resource graph. It knows nothing of providers: only of things that can be ensured, listed and deleted.
import { digestOf } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";

const HASH_LENGTH = 32;
const MAX_ID_LENGTH = 63;

export type Node<D> = Readonly<{
  kind: string;
  id: string;
  description: D;
  /** Their results reach `ensure` in this order. */
  dependencies: readonly Node<D>[];
  /** Gets the node's result. Its error fails the node. */
  onEnsured?: (result: string) => void | Promise<void>;
}>;

export interface GraphService<D> {
  /** Makes it, or compares what exists with the description and repairs it. */
  ensure(node: Node<D>, dependencyResults: readonly string[]): Promise<string>;
  /** Only what carries the exact owner. */
  list(kind: string): Promise<string[]>;
  delete(kind: string, id: string): Promise<void>;
}

/**
 * `PREFIX-KIND-HASH`. The hash covers the owner, the kind, what cannot be changed in place, and the
 * dependencies in any order. A long prefix is cut, and the hash never is.
 */
export function idFor(
  prefix: string,
  owner: string,
  kind: string,
  identity: unknown,
  dependencies: readonly Node<unknown>[] = [],
): string {
  const hash = digestOf([owner, kind, identity, dependencies.map(({ id }) => id).sort()]).slice(0, HASH_LENGTH);
  return `${prefix.slice(0, MAX_ID_LENGTH - HASH_LENGTH - kind.length - 2)}-${kind}-${hash}`;
}

/** The roots and all that they depend on, each once and after its dependencies. */
export function flatten<D>(roots: readonly Node<D>[]): Map<string, Node<D>[]> {
  const nodesById = new Map<string, Node<D>[]>();
  const seen = new Set<Node<D>>();
  function visit(node: Node<D>): void {
    if (seen.has(node)) return;
    seen.add(node);
    node.dependencies.forEach(visit);
    nodesById.set(node.id, [...(nodesById.get(node.id) ?? []), node]);
  }
  roots.forEach(visit);
  return nodesById;
}

function throwAll(outcomes: readonly PromiseSettledResult<unknown>[]): void {
  // A dependant fails with its dependency's own error, which is told once.
  const errors = [...new Set(outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : [])))];
  if (errors.length === 1) throw errors[0];
  if (errors.length > 1) throw new AggregateError(errors, errors.map(messageOf).join("; "));
}

export class Executor<D> {
  readonly #service: GraphService<D>;
  readonly #tiers: readonly (readonly string[])[];

  /** `tiers` are kinds in the order of their deletion: dependants first. */
  constructor(service: GraphService<D>, tiers: readonly (readonly string[])[]) {
    this.#service = service;
    this.#tiers = tiers;
  }

  /** Branches run at once. A failure stops its dependants alone, nothing is undone, and all errors are thrown together. */
  async ensure(roots: readonly Node<D>[]): Promise<void> {
    const nodesById = flatten(roots);
    for (const [id, [node]] of nodesById) {
      if (!this.#tiers.flat().includes(node?.kind ?? ""))
        throw new Error(`${id} is in no tier, so nothing would ever delete it`);
    }
    const started = new Map<string, Promise<string>>();
    const run = async (node: Node<D>): Promise<string> => {
      const result = await this.#service.ensure(node, await Promise.all(node.dependencies.map(once)));
      for (const duplicate of nodesById.get(node.id) ?? []) await duplicate.onEnsured?.(result);
      return result;
    };
    const once = (node: Node<D>): Promise<string> => {
      const result = started.get(node.id) ?? run(node);
      started.set(node.id, result);
      return result;
    };
    throwAll(await Promise.allSettled([...nodesById.values()].flat().map(once)));
  }

  /**
   * Ensures, and then deletes tier by tier what is owned and not planned. A failure ends it after its own
   * tier. `isWanted` is asked just before each deletion, since the plan may have aged by then.
   */
  async run(roots: readonly Node<D>[], isWanted: (id: string, kind: string) => boolean = () => false): Promise<void> {
    await this.ensure(roots);
    const planned = flatten(roots);
    for (const tier of this.#tiers) {
      const listed = await Promise.all(
        tier.map(async (kind) => (await this.#service.list(kind)).map((id) => ({ kind, id }))),
      );
      const unwanted = listed.flat().filter(({ id, kind }) => !planned.has(id) && !isWanted(id, kind));
      throwAll(await Promise.allSettled(unwanted.map(({ kind, id }) => this.#service.delete(kind, id))));
    }
  }
}

/** Keeps a Provider until what was made for it is gone. */
export const RESOURCES_FINALIZER = "oakum/resources";
