// Turns a snapshot into a member's data folder, with etcd's own tool.
import { join } from "node:path";
import type { SnapshotTask } from "../../../../../libs/api/index.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { lastLines } from "../../../../../libs/base/programs.js";
import type { ProgramResult } from "./one-shot-pod.js";

/** Runs `etcdutl` or `etcdctl` with these arguments. */
export type RestoreTool = (args: readonly string[]) => Promise<ProgramResult>;

/**
 * Tries the tools in order, and resolves to the data folder. Images of etcd 3.5 may have only `etcdctl`, which lost its
 * `snapshot restore` in 3.6. Older tools cannot raise the revision, so each tool is also tried without that.
 */
export async function restoreWith(
  tools: readonly RestoreTool[],
  snapshotPath: string,
  scratch: string,
  node: string,
  { members, restoreId, revisionBump }: SnapshotTask,
): Promise<string> {
  const cluster = sortedEntries(members).map((member) => member.join("="));
  const bumpFlags = [`--bump-revision=${revisionBump}`, "--mark-compacted"];
  let tries = 0;
  for (const tool of tools) {
    for (const bump of [bumpFlags, []]) {
      tries++;
      const dataDir = join(scratch, `try-${tries}`);
      const { ok, output } = await tool([
        "snapshot",
        "restore",
        snapshotPath,
        `--data-dir=${dataDir}`,
        `--name=${node}`,
        `--initial-cluster=${cluster}`,
        `--initial-advertise-peer-urls=${members[node]}`,
        // The token gives the cluster a new id, so that a member which missed the restore cannot mix with these.
        `--initial-cluster-token=oakum-${restoreId}`,
        ...bump,
      ]);
      if (ok) return dataDir;
      if (/unknown flag: --bump-revision/.test(output)) continue;
      const isToolUnusable = output === "" || /unknown (flag|command)/.test(output);
      if (isToolUnusable) break;
      throw new Error(`etcd's tool cannot restore the snapshot: ${lastLines(output, 3)}`);
    }
  }
  throw new Error("etcd's image has no tool that restores a snapshot; install etcdutl of etcd's version on this host");
}
