// Has etcd's own tool make a member's data from a snapshot.
import { join } from "node:path";
import type { SnapshotTask } from "../../../../../libs/api/index.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { lastLines } from "../../../../../libs/base/programs.js";
import type { Ending } from "./one-shot-pod.js";

/** Runs a program with these arguments. */
export type Tool = (args: readonly string[]) => Promise<Ending>;

/**
 * Tries the tools in order, and resolves to the data folder. Images of etcd 3.5 may have only `etcdctl`, which lost its
 * `snapshot restore` in 3.6, and older ones cannot raise the revision.
 */
export async function restoreWith(
  tools: readonly Tool[],
  snapshotPath: string,
  scratch: string,
  node: string,
  { members, restoreId, revisionBump }: SnapshotTask,
): Promise<string> {
  const cluster = sortedEntries(members).map((member) => member.join("="));
  let tries = 0;
  for (const tool of tools) {
    for (const bump of [[`--bump-revision=${revisionBump}`, "--mark-compacted"], []]) {
      const dataDir = join(scratch, `try-${++tries}`);
      const { ok, output } = await tool([
        "snapshot",
        "restore",
        snapshotPath,
        `--data-dir=${dataDir}`,
        `--name=${node}`,
        `--initial-cluster=${cluster}`,
        `--initial-advertise-peer-urls=${members[node]}`,
        // It gives the cluster a new id, so a member that missed the restore cannot mix with these.
        `--initial-cluster-token=oakum-${restoreId}`,
        ...bump,
      ]);
      if (ok) return dataDir;
      if (/unknown flag: --bump-revision/.test(output)) continue;
      if (output === "" || /unknown (flag|command)/.test(output)) break;
      throw new Error(`etcd's tool cannot restore the snapshot: ${lastLines(output, 3)}`);
    }
  }
  throw new Error("etcd's image has no tool that restores a snapshot; install etcdutl of etcd's version on this host");
}
