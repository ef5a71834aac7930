import { editCluster } from "../../client/edit-cluster.js";
import type { UpgradeOptions } from "./command.js";

export function run(cluster: string, version: string, options: UpgradeOptions): Promise<void> {
  return editCluster("upgrade", cluster, options, (spec) => {
    spec.version = version;
  });
}
