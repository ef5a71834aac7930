import { NodeAction } from "../../../libs/api/index.js";

/** `shown` is its action in plans, if it is worth a line there. Those that are `own` run on the machine itself. */
type Traits = Readonly<{ word: string; doing: string; shown?: string; own?: boolean; minutes: number }>;

/** kubeadm's own waits add up to 19 minutes. */
export const TRAITS: Readonly<Record<NodeAction, Traits>> = {
  [NodeAction.UNSPECIFIED]: { word: "", doing: "", minutes: 0 },
  [NodeAction.CHECK]: { word: "check", doing: "looking for the packages of", minutes: 10 },
  [NodeAction.INIT]: { word: "init", doing: "initialising the cluster on", shown: "init", own: true, minutes: 25 },
  [NodeAction.INVITE]: { word: "invite", doing: "making a token for", minutes: 2 },
  [NodeAction.ADD_MEMBER]: { word: "add-member", doing: "adding an etcd member for", minutes: 2 },
  [NodeAction.JOIN]: { word: "join", doing: "joining", shown: "join", own: true, minutes: 25 },
  [NodeAction.UPGRADE]: {
    word: "upgrade",
    doing: "running kubeadm's upgrade on",
    shown: "upgrade",
    own: true,
    minutes: 25,
  },
  [NodeAction.DRAIN]: { word: "drain", doing: "draining", shown: "drain", minutes: 2 },
  [NodeAction.UNCORDON]: { word: "uncordon", doing: "uncordoning", shown: "uncordon", minutes: 2 },
  [NodeAction.REMOVE_MEMBER]: {
    word: "remove-member",
    doing: "removing the etcd member of",
    shown: "leave",
    minutes: 2,
  },
  [NodeAction.DELETE_NODE]: { word: "delete-node", doing: "deleting the Node", minutes: 2 },
  [NodeAction.SETTLE]: { word: "settle", doing: "putting into service", minutes: 2 },
  [NodeAction.RECONFIGURE]: { word: "configure", doing: "reconfiguring", shown: "reconfigure", own: true, minutes: 25 },
  [NodeAction.RENEW]: { word: "renew", doing: "renewing the certificates of", shown: "renew", own: true, minutes: 25 },
  [NodeAction.RESET]: { word: "reset", doing: "resetting", shown: "reset", own: true, minutes: 10 },
  [NodeAction.APPLY_ADDONS]: { word: "addons", doing: "applying the add-ons of", minutes: 10 },
  [NodeAction.ISSUE_KUBECONFIG]: { word: "kubeconfig", doing: "making a kubeconfig for", minutes: 2 },
  [NodeAction.SNAPSHOT]: { word: "snapshot", doing: "backing up etcd of", minutes: 30 },
  [NodeAction.RESTORE]: { word: "restore", doing: "restoring etcd on", own: true, minutes: 30 },
  [NodeAction.DESCRIBE]: { word: "describe", doing: "reading", minutes: 2 },
  [NodeAction.FIND_EDITS]: { word: "find-edits", doing: "looking for edits on", own: true, minutes: 2 },
  [NodeAction.REFRESH_ADDONS]: { word: "refresh", doing: "upgrading kube-proxy and CoreDNS after", minutes: 10 },
  [NodeAction.UPGRADE_OBJECTS]: { word: "objects", doing: "upgrading kubeadm's objects from", own: true, minutes: 10 },
  [NodeAction.RELEASE]: { word: "release", doing: "releasing", own: true, minutes: 10 },
  [NodeAction.PULL_IMAGES]: { word: "pull", doing: "fetching the images of", own: true, minutes: 25 },
  [NodeAction.RECOVER_ETCD]: { word: "recover-etcd", doing: "making room in etcd from", own: true, minutes: 60 },
  [NodeAction.RAISE_ETCD_QUOTA]: { word: "raise-quota", doing: "raising etcd's quota on", own: true, minutes: 10 },
  [NodeAction.APPROVE_SERVING_REQUESTS]: {
    word: "approve",
    doing: "approving the kubelets' certificates of",
    minutes: 10,
  },
  [NodeAction.HAND_OVER]: { word: "hand-over", doing: "reading the kubeconfig of", minutes: 2 },
};
