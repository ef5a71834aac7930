import type { NodeVersions } from "../../../../../libs/api/index.js";
import type { Member } from "../facts/facts.js";
import { along, DONE, type Progress, waitFor } from "../steps/progress.js";

/** Whether the machine's agent has installed these versions, and has nothing left to do. */
function hasPackages({ host }: Member, { kubeadm, kubelet }: NodeVersions): boolean {
  const { packages = {}, software = {} } = host?.status ?? {};
  const isAskedFor = packages.kubeadm?.wanted === kubeadm && packages.kubelet?.wanted === kubelet;
  return isAskedFor && software.kubeadm?.matches === true && software.kubelet?.matches === true;
}

export function awaitPackages(member: Member, versions: NodeVersions): Progress {
  if (hasPackages(member, versions)) return DONE;
  const message = `${member.name} needs kubeadm ${versions.kubeadm} and the kubelet ${versions.kubelet}`;
  return waitFor(member.reference, "Installing", message);
}

/** Sets the versions in the machine's spec, from where they reach its host, and waits until the host has them. */
export function installPackages(member: Member, versions: NodeVersions): Progress {
  return along(awaitPackages(member, versions), { machineSpec: { versions } });
}
