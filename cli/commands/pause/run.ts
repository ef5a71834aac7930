import { editCluster } from "../../client/edit-cluster.js";
import type { PauseOptions } from "./command.js";

export function run(cluster: string, options: PauseOptions): Promise<void> {
  return editCluster("pause", cluster, options, (spec) => {
    spec.paused = true;
  });
}
