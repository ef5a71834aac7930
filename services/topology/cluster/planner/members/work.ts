import type { Verdict } from "../../../../../libs/api/conditions.js";
import type { Member } from "../facts/facts.js";
import type { Progress } from "../steps/progress.js";
import type { MemberContext } from "../steps/settings.js";

/** One machine to plan for, with what the plan has already decided for its group. */
export type MemberWork = MemberContext &
  Readonly<{
    /** The machines whose claims are in this plan. Those are not stored yet, so nothing is done under them. */
    justClaimed: ReadonlySet<Member>;
    /** This is true once this plan has given another machine of the control plane its turn to join. */
    isTurnGiven: boolean;
  }>;

/** What it means for a machine to be part of one type of cluster. Each procedure is planned again until it is done. */
export interface Procedures {
  join(work: MemberWork): Progress;
  upgrade(work: MemberWork, version: string): Progress;
  /** Once this is done, the machine is destroyed. */
  leave(work: MemberWork): Progress;
  /** Takes the place of `leave` when the whole cluster goes. */
  disband(context: MemberContext): Progress;
  /** Judges a machine that is not being worked on. Returns undefined if its host's conditions are enough. */
  membership(context: MemberContext): Verdict | undefined;
}
