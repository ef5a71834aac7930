import { type BackupStanding, type EtcdRestore, RestorePhase } from "../../api/index.js";

/** What happens in each phase of a restore, as messages say it. */
export const DOING: Readonly<Record<RestorePhase, string>> = {
  [RestorePhase.UNSPECIFIED]: "",
  [RestorePhase.PREPARE]: "the control plane's hosts fetch and unpack it, and nothing has been stopped",
  [RestorePhase.STOP]: "the API servers and etcd are being stopped",
  [RestorePhase.SWAP]: "etcd's data is being swapped",
  [RestorePhase.START]: "etcd and the API servers are starting",
  [RestorePhase.RESTART_KUBELETS]: "the kubelets are being restarted",
  [RestorePhase.CATCH_UP]: "the Nodes are being matched to today's machines",
  [RestorePhase.ROLL_BACK]: "it has been abandoned, and the hosts go back to the data that they had",
};

/** Until the restored cluster has answered on every host, the old data can be put back. */
export const canRollBack = (phase: RestorePhase): boolean =>
  phase >= RestorePhase.PREPARE && phase <= RestorePhase.START;

export const isRolledBack = ({ abandonedIn }: EtcdRestore): boolean => canRollBack(abandonedIn);

/** Returns the number of the last restore, or one less if it was rolled back. */
export function restoresSoFar({ lastRestore }: Partial<BackupStanding> = {}): number {
  if (lastRestore === undefined) return 0;
  return isRolledBack(lastRestore) ? lastRestore.number - 1 : lastRestore.number;
}
