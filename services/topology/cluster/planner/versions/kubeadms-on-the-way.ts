import { minorsBetween } from "../../../../../libs/model/kubernetes/upgrade-path.js";
import { minorOf } from "../../../../../libs/model/kubernetes/versions.js";
import type { Facts, Member } from "../facts/facts.js";

/** From this minor on, kubeadm stores the cluster's configuration in a form that earlier ones cannot read. */
const FIRST_WITH_BETA4 = minorOf("1.31.0");

/**
 * The kubeadms that must still upgrade a node in place before that of `version` does, one for each minor between.
 * A kubeadm migrates a node's files only from the minor before its own. For example, only 1.35 takes out the flag
 * `--pod-infra-container-image`, with which no later kubelet starts.
 */
export function kubeadmsOnTheWay(facts: Facts, member: Member, version: string): string[] {
  const { kubeadm, kubelet } = member.machine.spec.versions ?? { kubeadm: version, kubelet: version };
  // Later entries are preferred, so a version that the class lists wins over one that is merely known to exist.
  const known = [facts.cluster.status.previousVersion, kubeadm, ...facts.snapshot.classSpec.versions];
  const isStoredAsBeta4 = minorOf(facts.view?.version ?? version) >= FIRST_WITH_BETA4;
  return (
    minorsBetween(kubelet, version, known)
      // A node gets a kubeadm only once those before it have run, or else it has joined with that one.
      .filter((step) => minorOf(step) >= minorOf(kubeadm))
      .filter((step) => !isStoredAsBeta4 || minorOf(step) >= FIRST_WITH_BETA4)
  );
}
