// How a node is upgraded in place.
import { NodeAction } from "../../../../../libs/api/index.js";
import { wantsDrain } from "../../../../../libs/model/disruption/budgets.js";
import { minorOf } from "../../../../../libs/model/kubernetes/versions.js";
import { run } from "../steps/operations.js";
import { DONE, done, inOrder, type Progress } from "../steps/progress.js";
import { kubeadmRequest } from "../steps/settings.js";
import { kubeadmsOnTheWay } from "../versions/kubeadms-on-the-way.js";
import { drain, uncordon } from "./drain.js";
import { installPackages } from "./packages.js";
import type { MemberWork } from "./work.js";

/** Installs a kubeadm, and has it upgrade the node's files to `version`. The kubelet stays as it is. */
function runKubeadm(work: MemberWork, kubeadm: string, version: string): Progress {
  const { facts, member } = work;
  const kubelet = member.machine.spec.versions?.kubelet ?? "";
  return inOrder([
    () => installPackages(member, { kubeadm, kubelet }),
    () => run(facts, kubeadmRequest(work, NodeAction.UPGRADE, version)),
  ]);
}

/** The kubelets of the minors on the way are never started, so a worker is still drained only once. */
function passMinorsOnTheWay(work: MemberWork, version: string): Progress {
  const kubeadms = kubeadmsOnTheWay(work.facts, work.member, version);
  return inOrder(kubeadms.map((kubeadm) => () => runKubeadm(work, kubeadm, kubeadm)));
}

/** A worker that has joined with the kubeadm of a later minor keeps it, as an earlier one may not read its files. */
function lastKubeadm({ group, member }: MemberWork, version: string): string {
  const installed = member.machine.spec.versions?.kubeadm ?? version;
  return !group.isControlPlane && minorOf(installed) > minorOf(version) ? installed : version;
}

function announceRestart({ member: { name, group } }: MemberWork, version: string): Progress {
  return done({ steps: [{ action: "restart", kind: "Machine", name, group, detail: `kubelet ${version}` }] });
}

export function upgrade(work: MemberWork, version: string): Progress {
  const { member } = work;
  const kubeadm = lastKubeadm(work, version);
  // The host may have other steps waiting for a drain, and it takes those and the new kubeadm under one permit.
  const drainsFirst = member.host !== undefined && wantsDrain(member.host);
  // Otherwise kubeadm comes first, so that a missing package or a refused upgrade is found before anything is drained.
  const beforeNewKubelet = [
    () => passMinorsOnTheWay(work, version),
    () => runKubeadm(work, kubeadm, version),
    () => (drainsFirst ? DONE : drain(work)),
    () => announceRestart(work, version),
  ];
  const isKubeletAskedFor = member.machine.spec.versions?.kubelet === version;
  return inOrder([
    () => (drainsFirst ? drain(work) : DONE),
    () => (isKubeletAskedFor ? DONE : inOrder(beforeNewKubelet)),
    () => installPackages(member, { kubeadm, kubelet: version }),
    () => uncordon(work, version),
  ]);
}
