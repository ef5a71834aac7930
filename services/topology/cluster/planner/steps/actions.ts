import { NodeAction } from "../../../../../libs/api/index.js";

type ActionTraits = Readonly<{
  /** Its part of an operation's name. Stored operations are found by name, so this never changes. */
  slug: string;
  /** The words that begin a wait's message, before the machine's name. */
  doing: string;
  /** Its action in `oakum plan`, if it is worth a line there. */
  shownAs?: string;
  /** Whether it runs on the machine that it is about, or on any fit machine of the control plane. */
  runsOn: "machine" | "control plane";
  timeoutMinutes: number;
}>;

/** kubeadm's own waits add up to 19 minutes. */
const KUBEADM_MINUTES = 25;

/** These restart a node's API server and member of etcd, and cannot be called back once they have begun. */
export const RESTARTING_ACTIONS: readonly NodeAction[] = [NodeAction.UPGRADE, NodeAction.RECONFIGURE, NodeAction.RENEW];

/** These may stop or add a member of etcd at any moment, so a restore or a recovery waits for them to end. */
export const ETCD_CHANGING_ACTIONS: readonly NodeAction[] = [NodeAction.JOIN, ...RESTARTING_ACTIONS];

export const ACTIONS: Readonly<Record<NodeAction, ActionTraits>> = {
  [NodeAction.UNSPECIFIED]: { slug: "", doing: "", runsOn: "control plane", timeoutMinutes: 0 },
  [NodeAction.CHECK]: {
    slug: "check",
    doing: "looking for the packages of",
    runsOn: "control plane",
    timeoutMinutes: 10,
  },
  [NodeAction.INIT]: {
    slug: "init",
    doing: "initialising the cluster on",
    shownAs: "init",
    runsOn: "machine",
    timeoutMinutes: KUBEADM_MINUTES,
  },
  [NodeAction.INVITE]: { slug: "invite", doing: "making a token for", runsOn: "control plane", timeoutMinutes: 2 },
  [NodeAction.ADD_MEMBER]: {
    slug: "add-member",
    doing: "adding an etcd member for",
    runsOn: "control plane",
    timeoutMinutes: 2,
  },
  [NodeAction.JOIN]: {
    slug: "join",
    doing: "joining",
    shownAs: "join",
    runsOn: "machine",
    timeoutMinutes: KUBEADM_MINUTES,
  },
  [NodeAction.UPGRADE]: {
    slug: "upgrade",
    doing: "running kubeadm's upgrade on",
    shownAs: "upgrade",
    runsOn: "machine",
    timeoutMinutes: KUBEADM_MINUTES,
  },
  [NodeAction.DRAIN]: {
    slug: "drain",
    doing: "draining",
    shownAs: "drain",
    runsOn: "control plane",
    timeoutMinutes: 2,
  },
  [NodeAction.UNCORDON]: {
    slug: "uncordon",
    doing: "uncordoning",
    shownAs: "uncordon",
    runsOn: "control plane",
    timeoutMinutes: 2,
  },
  [NodeAction.REMOVE_MEMBER]: {
    slug: "remove-member",
    doing: "removing the etcd member of",
    shownAs: "leave",
    runsOn: "control plane",
    timeoutMinutes: 2,
  },
  [NodeAction.DELETE_NODE]: {
    slug: "delete-node",
    doing: "deleting the Node",
    runsOn: "control plane",
    timeoutMinutes: 2,
  },
  [NodeAction.SETTLE]: { slug: "settle", doing: "putting into service", runsOn: "control plane", timeoutMinutes: 2 },
  [NodeAction.RECONFIGURE]: {
    slug: "configure",
    doing: "reconfiguring",
    shownAs: "reconfigure",
    runsOn: "machine",
    timeoutMinutes: KUBEADM_MINUTES,
  },
  [NodeAction.RENEW]: {
    slug: "renew",
    doing: "renewing the certificates of",
    shownAs: "renew",
    runsOn: "machine",
    timeoutMinutes: KUBEADM_MINUTES,
  },
  [NodeAction.RESET]: { slug: "reset", doing: "resetting", shownAs: "reset", runsOn: "machine", timeoutMinutes: 10 },
  [NodeAction.APPLY_ADDONS]: {
    slug: "addons",
    doing: "applying the add-ons of",
    runsOn: "control plane",
    timeoutMinutes: 10,
  },
  [NodeAction.ISSUE_KUBECONFIG]: {
    slug: "kubeconfig",
    doing: "making a kubeconfig for",
    runsOn: "control plane",
    timeoutMinutes: 2,
  },
  [NodeAction.SNAPSHOT]: { slug: "snapshot", doing: "backing up etcd of", runsOn: "control plane", timeoutMinutes: 30 },
  [NodeAction.RESTORE]: { slug: "restore", doing: "restoring etcd on", runsOn: "machine", timeoutMinutes: 30 },
  [NodeAction.DESCRIBE]: { slug: "describe", doing: "reading", runsOn: "control plane", timeoutMinutes: 2 },
  [NodeAction.FIND_EDITS]: { slug: "find-edits", doing: "looking for edits on", runsOn: "machine", timeoutMinutes: 2 },
  [NodeAction.REFRESH_ADDONS]: {
    slug: "refresh",
    doing: "upgrading kube-proxy and CoreDNS after",
    runsOn: "control plane",
    timeoutMinutes: 10,
  },
  [NodeAction.UPGRADE_OBJECTS]: {
    slug: "objects",
    doing: "upgrading kubeadm's objects from",
    runsOn: "machine",
    timeoutMinutes: 10,
  },
  [NodeAction.RELEASE]: { slug: "release", doing: "releasing", runsOn: "machine", timeoutMinutes: 10 },
  [NodeAction.PULL_IMAGES]: { slug: "pull", doing: "fetching the images of", runsOn: "machine", timeoutMinutes: 25 },
  [NodeAction.RECOVER_ETCD]: {
    slug: "recover-etcd",
    doing: "making room in etcd from",
    runsOn: "machine",
    timeoutMinutes: 60,
  },
  [NodeAction.RAISE_ETCD_QUOTA]: {
    slug: "raise-quota",
    doing: "raising etcd's quota on",
    runsOn: "machine",
    timeoutMinutes: 10,
  },
  [NodeAction.APPROVE_SERVING_REQUESTS]: {
    slug: "approve",
    doing: "approving the kubelets' certificates of",
    runsOn: "control plane",
    timeoutMinutes: 10,
  },
  [NodeAction.HAND_OVER]: {
    slug: "hand-over",
    doing: "reading the kubeconfig of",
    runsOn: "control plane",
    timeoutMinutes: 2,
  },
};
