// The shared part of `oakum scale`, `upgrade`, `pause` and `resume`, which each change one field of a stored Cluster.

import type { Cluster, ClusterSpec } from "../../libs/api/index.js";
import { kinds, toResource, type Whole } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { printChanges } from "../output/changes.js";
import { warn } from "../output/terminal.js";
import type { OptionsOf } from "../program/define.js";
import type { clusterEditCommand } from "../program/options.js";
import type { SystemApi } from "../sdk/client.js";
import { type FieldViolation, hasCode, OakumError } from "../sdk/error.js";
import { finishApply } from "./apply.js";
import { withServer } from "./connect.js";
import { getOne } from "./resources.js";

type ClusterEditOptions = OptionsOf<ReturnType<typeof clusterEditCommand>> & Readonly<{ allowDestroy?: boolean }>;

const MAX_ATTEMPTS = 5;

async function planOrApply(system: SystemApi, cluster: Whole<Cluster>, options: ClusterEditOptions): Promise<void> {
  const resources = [toResource({ kind: kinds.cluster, resource: cluster })];
  if (options.plan) {
    const { changes, warnings } = await system.plan({ resources });
    warn(warnings);
    printChanges(changes, options);
    return;
  }

  const response = await system.apply({ resources, matchGenerations: true, allowDestroy: options.allowDestroy });
  await finishApply(system, response, options);
}

/** The request holds only one resource, so the index at the start of each field's path is left out. */
function describeViolations(violations: readonly FieldViolation[]): string {
  const lines = violations.map(({ field, description }) => `${field.replace(/^resources\[0\]\./, "")}: ${description}`);
  return lines.join("\n");
}

/**
 * Reads a cluster, lets `edit` change its spec in place, and applies it. If another write came between, it starts
 * again.
 */
export function editCluster(
  commandName: string,
  clusterName: string,
  options: ClusterEditOptions,
  edit: (spec: ClusterSpec) => void,
): Promise<void> {
  return withServer(commandName, async ({ system }) => {
    for (let attempt = 1; ; attempt++) {
      const cluster = await getOne(system, kinds.cluster, options.project, clusterName);
      edit(cluster.spec);
      try {
        return await planOrApply(system, cluster, options);
      } catch (error) {
        if (error instanceof OakumError && error.violations.length > 0) {
          throw new UsageError(describeViolations(error.violations));
        }
        if (!hasCode(error, "ABORTED") || attempt === MAX_ATTEMPTS) throw error;
      }
    }
  });
}
