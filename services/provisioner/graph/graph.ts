// A graph of resources that depend on each other. It knows nothing of providers, only of things that can be ensured,
// listed and deleted.
import { digestOf } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";

const HASH_LENGTH = 32;
const MAX_ID_LENGTH = 63;

export type GraphNode<Description> = Readonly<{
  kind: string;
  id: string;
  description: Description;
  /** The nodes that must exist first. Their results are passed to `ensure` in this order. */
  dependencies: readonly GraphNode<Description>[];
  /** Is called with the node's result. If it throws, the node fails. */
  onEnsured?: (result: string) => void | Promise<void>;
}>;

export interface GraphService<Description> {
  /** Makes the resource, or compares the existing one with the description and repairs it. Resolves to its result. */
  ensure(node: GraphNode<Description>, dependencyResults: readonly string[]): Promise<string>;
  /** Resolves to the ids of the resources of this kind that carry exactly the owner's tag. */
  list(kind: string): Promise<string[]>;
  delete(kind: string, id: string): Promise<void>;
}

/**
 * Returns a resource's id, `PREFIX-KIND-HASH`. The hash covers the owner, the kind, the `identity` (whatever cannot be
 * changed in place), and the dependencies in any order. A long prefix is cut, but the hash never is.
 */
export function idFor(
  prefix: string,
  owner: string,
  kind: string,
  identity: unknown,
  dependencies: readonly GraphNode<unknown>[] = [],
): string {
  const dependencyIds = dependencies.map(({ id }) => id).sort();
  const hash = digestOf([owner, kind, identity, dependencyIds]).slice(0, HASH_LENGTH);
  const suffix = `-${kind}-${hash}`;
  return prefix.slice(0, MAX_ID_LENGTH - suffix.length) + suffix;
}

/**
 * Returns the roots and all that they depend on by id, each after its dependencies. Several nodes can have the same id.
 */
export function flatten<Description>(roots: readonly GraphNode<Description>[]): Map<string, GraphNode<Description>[]> {
  const nodesById = new Map<string, GraphNode<Description>[]>();
  const seen = new Set<GraphNode<Description>>();
  function visit(node: GraphNode<Description>): void {
    if (seen.has(node)) return;
    seen.add(node);
    node.dependencies.forEach(visit);
    nodesById.set(node.id, [...(nodesById.get(node.id) ?? []), node]);
  }
  roots.forEach(visit);
  return nodesById;
}

/** Does what `flatten` does, but returns only the first node of each id. */
export function distinctNodes<Description>(roots: readonly GraphNode<Description>[]): GraphNode<Description>[] {
  return [...flatten(roots).values()].flatMap(([first]) => first ?? []);
}

function throwAll(outcomes: readonly PromiseSettledResult<unknown>[]): void {
  // A dependant fails with its dependency's own error, which is reported only once.
  const failures = outcomes.filter((outcome) => outcome.status === "rejected");
  const errors = [...new Set(failures.map(({ reason }) => reason))];
  if (errors.length === 1) throw errors[0];
  if (errors.length > 1) throw new AggregateError(errors, errors.map(messageOf).join("; "));
}

/** Brings a service's resources in line with a graph. */
export class Executor<Description> {
  readonly #service: GraphService<Description>;
  readonly #tiers: readonly (readonly string[])[];

  /** `tiers` lists the kinds in the order of their deletion, dependants first. */
  constructor(service: GraphService<Description>, tiers: readonly (readonly string[])[]) {
    this.#service = service;
    this.#tiers = tiers;
  }

  /**
   * Ensures every node after its dependencies, and independent branches at the same time. A failure stops only the
   * node's dependants. Nothing is undone, and all errors are thrown together at the end.
   */
  async ensure(roots: readonly GraphNode<Description>[]): Promise<void> {
    const nodesById = flatten(roots);
    for (const [id, [node]] of nodesById) {
      if (!this.#tiers.flat().includes(node?.kind ?? ""))
        throw new Error(`${id} is in no tier, so nothing would ever delete it`);
    }

    const started = new Map<string, Promise<string>>();
    const ensureNode = async (node: GraphNode<Description>): Promise<string> => {
      const dependencyResults = await Promise.all(node.dependencies.map(ensureOnce));
      const result = await this.#service.ensure(node, dependencyResults);
      for (const duplicate of nodesById.get(node.id) ?? []) await duplicate.onEnsured?.(result);
      return result;
    };
    const ensureOnce = (node: GraphNode<Description>): Promise<string> => {
      const result = started.get(node.id) ?? ensureNode(node);
      started.set(node.id, result);
      return result;
    };
    const allNodes = [...nodesById.values()].flat();
    throwAll(await Promise.allSettled(allNodes.map(ensureOnce)));
  }

  /**
   * Ensures the graph, and then deletes, tier by tier, what the owner has and the graph does not. After a failure, the
   * rest of that tier is still deleted, but no later tier. `isWanted` is asked just before each deletion, because the
   * graph may be out of date by then.
   */
  async run(
    roots: readonly GraphNode<Description>[],
    isWanted: (id: string, kind: string) => boolean = () => false,
  ): Promise<void> {
    await this.ensure(roots);
    const planned = flatten(roots);
    for (const tier of this.#tiers) {
      const listed = await Promise.all(tier.map((kind) => this.#listKind(kind)));
      const unwanted = listed.flat().filter(({ id, kind }) => !planned.has(id) && !isWanted(id, kind));
      throwAll(await Promise.allSettled(unwanted.map(({ kind, id }) => this.#service.delete(kind, id))));
    }
  }

  async #listKind(kind: string): Promise<{ kind: string; id: string }[]> {
    const ids = await this.#service.list(kind);
    return ids.map((id) => ({ kind, id }));
  }
}

/** Keeps a deleted Provider in the store until the resources that were made for it are gone. */
export const RESOURCES_FINALIZER = "oakum/resources";
