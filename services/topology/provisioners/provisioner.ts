import type { Verdict } from "../../../libs/api/conditions.js";
import type { MachineSpec, NodeVersions } from "../../../libs/api/index.js";
import type { GroupState, Member } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";
import type { GroupEditor } from "../groups/group-editor.js";
import type { Settings } from "../nodes/settings.js";

export type Work = Readonly<{ pass: Pass; group: GroupState; editor: GroupEditor; member: Member }>;

/** `versions` are the packages that the machine's host should have now, and `settings` what it has been given, if they change. */
export type Progress = Readonly<{
  done: boolean;
  versions?: NodeVersions | undefined;
  settings?: Settings | Pick<MachineSpec, "roles"> | undefined;
}>;

export const DONE: Progress = { done: true };
export const NOT_YET: Progress = { done: false };

/** What it means for a machine to be part of a cluster. Each method takes the next step, and is called until it is done. */
export interface ClusterProvisioner {
  join(work: Work): Progress;
  upgrade(work: Work, version: string): Progress;
  /** Once it is done, the machine is destroyed. */
  leave(work: Work): Progress;
  /** As `leave`, when the whole cluster goes. */
  disband(work: Omit<Work, "editor">): Progress;
  /** Of a machine that is not being worked on. Undefined if its host's word is enough. */
  membership(work: Work): Verdict | undefined;
}
