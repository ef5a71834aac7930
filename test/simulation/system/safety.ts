// No edit may destroy or break more than it asks for. This is judged by what the user did and by what really happens on
// the hosts. It reads no status, and does not ask oakum what an edit means.
import assert from "node:assert/strict";
import { groupsOf, VERSIONS } from "../shapes.js";
import type { Host } from "./host.js";
import type { Config } from "./web-service.js";
import type { World } from "./world.js";

/** After this long, a new host's clients rely on it even if the user has not yet seen the cluster Ready. */
const IN_SERVICE_AFTER_MS = 5 * 60_000;

/** What a shape means for a host: it stays, it goes, or it goes only if the user has confirmed that. */
function fateOf(shape, { origin }: Host): "stays" | "goes" | "needs consent" {
  const group = groupsOf(shape).find(({ name }) => name === origin.group);
  if (group === undefined) return "needs consent";
  const isInPlace = group.type === "InPlace";
  if (origin.cores !== shape.cores) return isInPlace ? "needs consent" : "goes";
  return shape.isPlain || isInPlace || origin.version === VERSIONS[shape.version] ? "stays" : "goes";
}

export class Safety {
  /** The names of the machines that the user has given up, or whose hosts have failed. */
  readonly #forfeited = new Set<string>();
  /** How many machines each group has been asked to shrink by, and has not yet. */
  readonly #surplus = new Map<string, number>();
  readonly #nodes = new Set<string>();
  readonly #inService = new Set<Host>();
  readonly #world: World;
  #shape;

  constructor(world: World) {
    this.#world = world;
  }

  #hasServed(host: Host): boolean {
    return host.web.hasServed && (this.#shape.isPlain || this.#nodes.has(host.name));
  }

  /** The hosts that an edit which is made now must not destroy without consent. */
  serving(): Host[] {
    return [...this.#world.cloud.hosts.values()].filter((host) => this.#hasServed(host));
  }

  /** Called when an edit has been stored. `guarded` are the hosts for which it has no consent. */
  edited(shape, guarded: readonly Host[]): void {
    for (const before of this.#shape ? groupsOf(this.#shape) : []) {
      const after = groupsOf(shape).find(({ name }) => name === before.name);
      const shrinkage = after ? Math.max(0, before.replicas - after.replicas) : 0;
      this.#surplus.set(before.name, (this.#surplus.get(before.name) ?? 0) + shrinkage);
    }
    this.#shape = shape;
    for (const host of this.#world.cloud.hosts.values()) {
      const fate = fateOf(shape, host);
      if (fate === "goes" || (fate === "needs consent" && !guarded.includes(host))) this.#forfeited.add(host.name);
    }
  }

  /** A controller that has not yet heard of an edit may still make a machine for what came before it. */
  started(host: Host): void {
    if (fateOf(this.#shape, host) !== "stays") this.#forfeited.add(host.name);
  }

  /** Called when the user has deleted a machine, or its host has failed. */
  forfeit(name: string): void {
    this.#forfeited.add(name);
  }

  kubernetesChanged(): void {
    for (const name of Object.keys(this.#world.kubernetes.contents.nodes)) this.#nodes.add(name);
  }

  /** Called once all that was asked for has been done. */
  settled(): void {
    this.#surplus.clear();
    for (const host of this.#world.cloud.hosts.values()) this.#inService.add(host);
  }

  destroying(host: Host): void {
    if (!this.#hasServed(host) || this.#forfeited.has(host.name)) return;
    const surplus = this.#surplus.get(host.origin.group) ?? 0;
    this.#surplus.set(host.origin.group, surplus - 1);
    this.#world.check(() =>
      assert.ok(surplus > 0, `destruction: ${host.name} has served, no edit asked for it, and its host is sound`),
    );
  }

  /** To be called before a host's service restarts. */
  restarting(host: Host): void {
    const soundForMs = this.#world.scheduler.nowMs - (host.web.soundSinceMs ?? Number.POSITIVE_INFINITY);
    if (this.#hasServed(host) && soundForMs >= IN_SERVICE_AFTER_MS) this.#inService.add(host);
  }

  /** Called when a config has just broken the service of a host. */
  broken(config: Config): void {
    const hosts = [...this.#world.cloud.hosts.values()];
    const broken = hosts.filter((host) => this.#inService.has(host) && host.web.brokenBy === config);
    const { budget } = this.#shape;
    this.#world.check(() =>
      assert.ok(
        broken.length <= budget,
        `spread: "${config.content}" has ${broken.map(({ name }) => name)} broken, and the budget is ${budget}`,
      ),
    );
  }
}
