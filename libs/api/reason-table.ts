// Every reason that a condition or a wait can give. `npm run format` makes docs/reference/reasons.md from this table.
// In a remedy, NAME stands for the name of the resource.

/**
 * - `failing`: something is wrong, and may not clear by itself.
 * - `working`: oakum is working on it.
 * - `waiting`: the resource waits for its turn, or for other work to end.
 * - `resting`: someone has asked for this, and it lasts until they say otherwise.
 * - `ok`: the condition is true.
 */
export type Severity = "failing" | "working" | "waiting" | "resting" | "ok";

export type ReasonRow = Readonly<{
  severity: Severity;
  /** The explanation on the generated page. */
  meaning: string;
  /** What a user can do. It is empty if the reason clears by itself. */
  remedy: string;
  /** The remedies of the kinds for which the same word means something else. */
  remedyFor?: Readonly<Record<string, string>>;
  /** This is true if other work waits for this to end, so that this reason explains more than that work's does. */
  blocks?: boolean;
}>;

const failing = (meaning: string, remedy: string): ReasonRow => ({ severity: "failing", meaning, remedy });
const working = (meaning: string, remedy = ""): ReasonRow => ({ severity: "working", meaning, remedy });
const waiting = (meaning: string, remedy = ""): ReasonRow => ({ severity: "waiting", meaning, remedy });
const resting = (meaning: string, remedy: string): ReasonRow => ({ severity: "resting", meaning, remedy });
const ok = (meaning: string): ReasonRow => ({ severity: "ok", meaning, remedy: "" });
const blocking = (row: ReasonRow): ReasonRow => ({ ...row, blocks: true });

const OF_ANY_KIND = {
  Pending: waiting("No controller has looked at the resource's newest spec yet", "if it lasts, run `oakum doctor`"),
  Starting: working("The resource's instance, or another part of it, is being started"),
  Converging: working("The resource is taking its next step, or a change is on trial"),
  Deleting: blocking(working("The resource is being deleted")),
  Paused: resting("Someone has paused the resource", "resume it"),
  Restored: resting("Oakum's database has been restored, so oakum only observes", "oakum resume"),
  Unrecognised: waiting(
    "A newer release of oakum has given a reason that this release does not know",
    "upgrade every service",
  ),
};

const OF_HOSTS = {
  AgentSilent: failing(
    "The host's agent has no connection to the hub",
    "start the host or its agent, or delete the machine",
  ),
  Failing: failing(
    "A step on the host fails or is refused, or a change has failed its trial",
    "correct the profile, or the host; `oakum logs NAME` shows more",
  ),
  ProfileConflict: failing(
    "Two of the host's profiles declare the same thing differently",
    "change one of the profiles",
  ),
  ProfileInvalid: failing(
    "A template, a condition or the order of a profile fails on this host",
    "correct the profile, or give the host the value that it lacks",
  ),
  SecretUnavailable: failing("A profile uses an entry that its Secret lacks", "add the entry to the Secret"),
  AgentTooOld: failing("The host's agent does not know a field that a profile uses", "set the Project's agentVersion"),
  ServiceDown: failing("A declared service is not running", "look at that unit's journal on the host"),
  ProbeFails: failing("A probe that a profile declares is failing", "fix the service, or correct the probe"),
  Waiting: waiting("A step waits for something on the host, such as another program's lock or a unit that is starting"),
  WaitingForPermit: waiting("The host's next step needs a permit from its disruption budget"),
  Held: resting("Someone has put the host on hold, so its agent changes nothing", "oakum host unhold NAME"),
  Drifted: resting(
    "The host differs from a profile that is only observed",
    "remove mode: observe, or change the profile to match",
  ),
  Converged: ok("The host is as its profiles declare"),
  Connected: ok("The host's agent has a connection to the hub"),
  Serving: ok("The host's services run and its probes pass, or an ingress has members that answer"),
};

const OF_PROFILES = {
  Stopped: failing(
    "A change has failed on one host, so it is not sent to any other",
    "correct the profile, or take the change back",
  ),
  HostsFailing: failing(
    "A host of the profile is failing",
    "`oakum why hostprofile NAME` names the host and its remedy",
  ),
  Spreading: working("A profile, or a cluster's list of members, is on its way to the hosts"),
  Disrupting: working("Some hosts have permits, and are taking their steps"),
  InWaves: waiting("A change goes to one host first, and then to growing waves"),
  BudgetUsed: waiting(
    "As many hosts are unavailable as the budget allows",
    "bring those hosts back, or raise maxUnavailable",
  ),
  Idle: ok("No host has a permit or wants one"),
  NoHosts: ok("The profile reaches no host"),
};

const OF_MACHINES = {
  InvalidConfiguration: failing(
    "The machine's settings cannot work, so a retry would not help",
    "correct the class, the cluster or the provider",
  ),
  UnsupportedChange: failing(
    "The requested change or version cannot be reached from the present state",
    "take the change back",
  ),
  InsufficientResources: failing("The provider has no room for the machine", "free or add capacity at the provider"),
  Unreachable: {
    ...failing(
      "The machine's host, or a git repository, does not answer",
      "start the host or its agent; `oakum machine remove NAME --force` gives up on it",
    ),
    remedyFor: { GitSource: "check the repository's URL, its credentials and the network" },
  },
  CreateError: failing("The provider fails to start the machine's instance", "fix the cause"),
  StartInterrupted: failing(
    "A start was cut short, and may have left something at the provider that oakum cannot find",
    "delete what the message names at the provider, if it exists",
  ),
  EarlierCallRunning: waiting("A call to the provider that an earlier provisioner began may still be running"),
  UpdateError: failing("The provider fails to change the machine's instance", "fix the cause"),
  DeleteError: failing(
    "The provider fails to destroy the machine's instance",
    "fix the provider; `oakum machine remove NAME --force` gives up on the instance",
  ),
  ProvisioningError: failing("The machine's instance has failed", "fix the cause"),
  JoinClusterTimeoutError: failing(
    "The machine's instance is running, but its agent has not enrolled in time",
    "check that the instance has booted and can reach the hub",
  ),
  ProviderNotReady: waiting("The machine's Provider is not Ready"),
  WaitingForAgent: working("The machine's instance is running, and its agent has not connected yet"),
  WaitingForHost: waiting(
    "A container is waiting for the agent on its host to destroy it",
    "start its host's agent; `oakum machine remove NAME --force` gives up on the container",
  ),
  HasContainers: waiting(
    "The machine is being deleted, and still has containers",
    "remove its containers, or `oakum machine remove NAME --force`",
  ),
  Retrying: working("The machine's failed instance is being released, and then another is started"),
  Joining: working("The machine is joining its cluster"),
  Upgrading: working("The machine is moving to another version of Kubernetes"),
  Maintenance: working("The machine is out of service for a restart, a reboot, new settings or new certificates"),
  Leaving: working("The machine is being taken out of its cluster"),
  Withdrawing: working("The machine is being taken out of its ingresses, or out of the API's load balancer"),
  StillListed: waiting("Hosts that have the leaving machine among their peers have yet to drop it"),
  InstanceStarted: ok("The provider has started the machine's instance"),
  Supposed: ok("A plan assumes that the machine is ready. No stored resource has this reason"),
};

const OF_HEALTH_CHECKS = {
  Unhealthy: failing(
    "The machine fails a health check that only reports, and replaces nothing",
    "fix it, or delete the machine",
  ),
  ProfilesNotMet: failing(
    "The machine fails its health check, but a new machine would get the same profiles",
    "correct its profiles",
  ),
  TooManyUnhealthy: failing(
    "More machines are unhealthy than the health check may replace",
    "look for a cause that they share, or raise maxUnhealthy",
  ),
  MostHostsSilent: failing(
    "Most of the cluster's agents are silent, so nothing is replaced",
    "check the network between the hosts and the hub",
  ),
  SilentDuringChange: failing(
    "The machine's agent fell silent while it took a change, which may have cut it off",
    "look at its console, and take the change back if that is the cause",
  ),
  LastServing: failing(
    "The machine is unhealthy, but it may be the last of its group that still serves",
    "fix it, or add a replica",
  ),
  ReplacementsFail: failing(
    "A replacement has failed in the same way as the machine before it",
    "find the cause with `oakum events machine NAME`",
  ),
  RetriesUsed: failing(
    "A replacement is unhealthy too, and the health check has reached its maxRetries",
    "fix it, or delete the machine",
  ),
  RetryPending: waiting("A replacement is unhealthy too, and the next one waits for the retry period"),
  Reconnecting: waiting("Agents or nodes are being given time to connect again"),
};

const OF_NODES = {
  NodeNotReady: failing(
    "The machine's Node is not Ready",
    "check the host, its kubelet and the pod network, or delete the machine",
  ),
  NodeGone: failing("The machine's Node has been deleted", "restart its kubelet, or delete the machine"),
  ComponentsUnhealthy: failing(
    "The machine's etcd member or its API server does not answer",
    "look at those pods' logs on the host, or delete the machine",
  ),
  ControlPlaneSilent: failing(
    "No agent of the control plane can see the Nodes",
    "start the control plane's hosts, agents and API servers",
  ),
  OperationFailed: failing(
    "A step such as a join, a drain or an upgrade has failed, and is being retried",
    "fix the cause",
  ),
  DrainBlocked: failing(
    "A pod's eviction is refused, and the drain has not moved for 30 seconds",
    "let its pods go, or `oakum machine force-drain NAME`",
  ),
  DrainStalled: failing(
    "A drain has not ended within 15 minutes",
    "let its pods go, or `oakum machine force-drain NAME`",
  ),
  ReconfigurationFailed: failing(
    "A node did not work with its new settings",
    "correct the settings, or take them back",
  ),
  NotRenewed: failing(
    "A certificate is still due for renewal after oakum has renewed it",
    "renew it on the host by hand",
  ),
  NoNodeAddress: failing(
    "The machine's host has no address on the nodes' network",
    "give the host one, or correct network.nodes",
  ),
  NotOnNodeNetwork: failing(
    "The machine's host is not on the same network as the other nodes",
    "move the host, or make a cluster with podNetwork: vxlan",
  ),
  ApiAddressTaken: failing("Another host has the API's address", "choose a free address for the endpoint"),
  AgentUnavailable: waiting("A step needs an agent that is connected and not held"),
  MemberHeld: waiting("A held host cannot let a new member through its firewall", "lift the hold"),
  TurnPending: waiting("The machine is waiting for its turn to join or to be maintained"),
  Unfinished: waiting("A step such as a drain waits for pods, their budgets or their volumes"),
  CloudControllerPending: blocking(
    waiting(
      "The machine's Node waits for a cloud controller to initialise it",
      "install the cloud controller as an add-on, and if it runs, look at its logs",
    ),
  ),
  NodeNotBack: waiting("The machine's Node is not Ready yet after a step"),
  Operating: working("A step such as a join, a drain or an upgrade is running"),
  Installing: working("The machine's host is installing Kubernetes' packages"),
  Introducing: working("The other members' firewalls are being opened to the machine"),
  Claimed: working("The machine is the next to be taken out of service"),
  Drained: working("The machine is drained, and its host is taking its steps"),
  HandingOver: working("The machine is handing the API's address to another host"),
  CertificateNotApproved: resting(
    "A kubelet asks for a serving certificate with names that oakum cannot vouch for",
    "approve or deny the request with kubectl",
  ),
  Joined: ok("The machine is a working member of its cluster"),
};

const OF_CLUSTERS = {
  MachinesNotReady: {
    ...failing("A machine of a group is failing", "fix or delete that machine"),
    remedyFor: { Cluster: "`oakum why cluster NAME` names the machine and its remedy" },
  },
  NoSpareHost: failing(
    "A static group needs more hosts than are enrolled and free",
    "enrol more hosts, or lower replicas",
  ),
  UnsupportedNodes: failing(
    "Some nodes of an adopted cluster have a container runtime other than containerd",
    "change their runtime to containerd",
  ),
  LifecycleHookFailed: failing("A hook's server reports a failure, or does not answer", "fix the hook's server"),
  ServiceFailed: failing("The provisioner or the hub refuses a call, or does not answer", "run `oakum doctor`"),
  LifecycleHookBlocking: blocking(waiting("A hook holds the cluster back", "have the hook's server let it go on")),
  InfrastructureNotReady: blocking(waiting("No machine is made before the cluster's infrastructure is ready")),
  ControlPlaneUnsettled: blocking(waiting("The control plane changes only while its machines are healthy")),
  QuorumAtRisk: blocking(waiting("Taking a member out would cost etcd its majority", "bring the other members back")),
  ControlPlaneUpgradePending: waiting(
    "The control plane's upgrade continues once it has settled, or once the workers have caught up",
  ),
  MachineDeploymentsUpgradePending: waiting("A deployment upgrades after the control plane, or after other groups"),
  MachinePoolsUpgradePending: waiting("A pool upgrades after the control plane, or after other groups"),
  MachineDeploymentsCreatePending: waiting("A deployment is made once the control plane has settled"),
  MachinePoolsCreatePending: waiting("A pool is made once the control plane has settled"),
  AddonsPending: waiting("An add-on's workloads are not available yet"),
  ScalingUp: working("Machines are being added"),
  ScalingDown: working("Machines are being removed"),
  Replacing: working("Machines are being replaced"),
  MembersSpreading: working("The list of the cluster's members is on its way to the hosts"),
  UpgradeHeld: resting("The cluster's holdUpgrade keeps an upgrade from starting", "remove holdUpgrade"),
  UpgradeDeferred: resting("The control plane cannot go on while a group's upgrade is deferred", "remove the deferral"),
  MachineDeploymentsUpgradeDeferred: resting(
    "A deployment stays on its version",
    "remove deferUpgrade or holdUpgradeSequence",
  ),
  MachinePoolsUpgradeDeferred: resting("A pool stays on its version", "remove deferUpgrade or holdUpgradeSequence"),
  MachinesReady: ok("All the machines are Ready"),
  Reconciled: ok("The cluster's groups are as its class and its spec declare"),
};

const OF_ETCD = {
  EtcdFull: failing(
    "etcd has reached its quota, and refuses writes",
    "if oakum cannot make room, delete objects or raise the quota",
  ),
  EtcdAlarm: failing(
    "etcd reports an alarm, such as corruption",
    "restore a backup, or repair the member and disarm the alarm",
  ),
  UnknownMember: failing(
    "etcd has a member that is none of the cluster's machines",
    "adopt its host, or run `kubeadm reset` there",
  ),
  BackupFailed: failing(
    "The backup before an upgrade has failed",
    "fix the cause, or set backup.beforeUpgrade to false",
  ),
  RestoreFailed: failing(
    "Too many members are lost for a restore to finish",
    "abandon this restore, and start another",
  ),
  BackingUp: working("An upgrade waits for its backup of etcd"),
  Restoring: working("etcd is being restored from a backup"),
};

const OF_ADDRESSES = {
  SeveralHolders: failing("Several hosts hold one address", "let VRRP (IP protocol 112) pass between them"),
  KeepalivedFailed: failing("A host cannot run keepalived for the API's address", "fix the cause on that host"),
  BalancerFailed: failing("A host cannot run its balancer for an ingress or for the API", "fix the cause on that host"),
  MembersFailing: failing(
    "Some members of an ingress fail its health check",
    "fix their service, or correct the check",
  ),
  HolderSilent: failing("The address may be on a host whose agent is silent", "start that host or its agent"),
  NoHolder: blocking(waiting("No host holds the address", "if it lasts, check the API servers or the balancers")),
  ApiAddressPending: waiting("The API's address does not lead to the machine yet"),
  BalancerAddressWrong: failing(
    "The provider's load balancer for the API is at an address that the nodes cannot use",
    "have the address that the nodes know lead to the load balancer, or make a new cluster",
  ),
  BalancedByNodes: ok("Each node reaches the API through a balancer of its own"),
  PeersPending: waiting("Hosts that have a new machine among their peers have yet to list it"),
  IngressPending: waiting("An ingress does not serve all of its members yet"),
  Loading: working("Balancers are loading their members"),
  Loaded: ok("Every host has the list of members"),
  OwnAddress: ok("The API's address is a machine's own address, so it needs no keepalived"),
  NoBalancers: ok("The ingress has no balancers"),
  Prepared: ok("The cluster's infrastructure is ready"),
};

const OF_PROVIDERS = {
  Unavailable: failing("The provider does not answer, or offers none of its zones", "fix it, or correct the Provider"),
  HubUnreachable: failing(
    "The provider's instances would not be able to reach the hub",
    "have the hub listen on an address that they reach",
  ),
  NoAgentPackage: failing(
    "The hub's Node.js is not self-contained, so the hub has no package of the agent for new instances",
    "run the hub on a build from nodejs.org, or give it a package",
  ),
  HostNotEnrolled: failing("A static host cannot be enrolled over SSH", "fix the host, or correct the Provider"),
  SweepFailed: failing(
    "The provider's instances cannot be listed, or its leftovers cannot be removed",
    "fix the provider",
  ),
  UnknownInstances: failing(
    "The provider has instances of this installation that belong to no machine",
    "look at them, and destroy those that are not needed",
  ),
  Preparing: working("Oakum is asking the provider what it offers"),
  Available: ok("The provider can start instances"),
  Swept: ok("The provider has no leftover resources"),
};

const OF_ROLLOUTS = {
  Failed: {
    ...failing(
      "A cluster has failed and stopped a Rollout, or a GitSource's run has failed",
      "fix the cause, and resume it",
    ),
    remedyFor: { GitSource: "fix the cause" },
  },
  ClustersNotReady: failing("A cluster of the next wave is not Ready", "fix it, or take it out of the selector"),
  ClustersTaken: waiting("Another Rollout is moving one of the selected clusters", "let that one finish, or abort it"),
  ClustersSettling: waiting("A cluster of the next wave is still taking an edit"),
  OutsideWindow: waiting("The next wave starts when the maintenance window opens"),
  Soaking: working("A wave must stay Ready for its soak time"),
  Moving: working("The clusters of a wave are moving to the target"),
  Undoing: working("The clusters of a wave are going back to their earlier values"),
  ClustersHeld: resting("A cluster is paused or held back", "let it go on, or take it out of the selector"),
  Aborted: resting("Someone has aborted the Rollout", "change its target, or declare a new Rollout"),
  Undone: resting("The Rollout's clusters are back at their earlier values", "change its target, or delete it"),
  Done: ok("All of the Rollout's clusters have moved"),
};

const OF_GIT = {
  InvalidCommit: failing(
    "The newest commit is not valid, so nothing of it is applied",
    "push a commit that corrects it",
  ),
  HistoryRewritten: failing(
    "The branch no longer contains the commit that was applied last",
    "restore the branch, or accept the rewrite as the message says",
  ),
  HostKeyChanged: failing("The git server presents a host key that is not pinned", "pin its new key in ssh.hostKeys"),
  NoBranch: failing("The repository does not have the branch", "push it, or correct the GitSource"),
  PushRefused: failing("The repository refuses a push", "give the deploy key write access to the branch"),
  BranchBusy: failing("The branch has moved during each attempt to push", "try again"),
  Applied: ok("The newest commit is applied"),
};

/** The reasons, by the headings of the generated page. */
export const REASON_SECTIONS = {
  "Any resource": OF_ANY_KIND,
  Hosts: OF_HOSTS,
  "Profiles and budgets": OF_PROFILES,
  Machines: OF_MACHINES,
  "Health checks": OF_HEALTH_CHECKS,
  "Kubernetes nodes": OF_NODES,
  "Clusters and groups": OF_CLUSTERS,
  etcd: OF_ETCD,
  "The API's address and ingresses": OF_ADDRESSES,
  Providers: OF_PROVIDERS,
  Rollouts: OF_ROLLOUTS,
  Git: OF_GIT,
} satisfies Record<string, Record<string, ReasonRow>>;
