import type { SimulatedSettings } from "../api/index.js";
import { replaceFile } from "../base/files.js";
import { Limiter } from "../base/waiting.js";
import { type ClusterContents, SimulatedCluster } from "./simulated-cluster.js";

/** What a simulated provider hands to the agent of each instance. */
export type SimulatedSurroundings = Readonly<{ cluster: SharedCluster; faults(): SimulatedSettings }>;

/** The simulated Kubernetes that the instances of one cluster share. It is saved to disk, so it survives a restart. */
export class SharedCluster {
  readonly model: SimulatedCluster;
  readonly listeners = new Set<() => void>();
  readonly #path: string;
  readonly #oneAtATime = new Limiter(1);

  constructor(path: string, contents: ClusterContents | undefined) {
    this.#path = path;
    this.model = new SimulatedCluster(contents);
  }

  /** Saves the model and notifies the listeners. Call it after each change to the model. */
  async changed(): Promise<void> {
    await this.#oneAtATime.run(() => replaceFile(this.#path, JSON.stringify(this.model.contents)));
    for (const listener of this.listeners) listener();
  }
}
