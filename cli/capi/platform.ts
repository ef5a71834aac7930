// Finds settings that oakum's validation would accept, but that work only on the cluster's old platform.
// Each function returns why a setting must be left out, or undefined.

const NO_CLOUD = "needs a cloud controller, and the imported cluster has none";
const CLOUD_INIT = "has a template that only cloud-init or Ignition fills in";
const PER_NODE = "differs from node to node, so oakum sets it";

type FlagRule = Readonly<{ name: RegExp; value?: RegExp; reason: string }>;

const FLAG_RULES: readonly FlagRule[] = [
  { name: /^(cloud-provider.*|cloud-config|configure-cloud-routes|external-cloud-volume-plugin)$/, reason: NO_CLOUD },
  { name: /^provider-id$/, reason: "names a machine of the old platform" },
  {
    name: /^(image-credential-provider-.*|azure-container-registry-config)$/,
    reason: "needs a program from the old platform's machine image",
  },
  { name: /^(node-ip|hostname-override|advertise-address)$/, reason: PER_NODE },
  { name: /^(advertise-client-urls|initial-advertise-peer-urls|initial-cluster)$/, reason: PER_NODE },
  {
    name: /^config$/,
    reason: "would replace the configuration that kubeadm writes; put its fields in bootstrap.kubelet",
  },
  { name: /^container-runtime(-endpoint)?$/, reason: "oakum installs containerd, and points the kubelet at it" },
  { name: /^cgroup-driver$/, value: /^cgroupfs$/, reason: "oakum's containerd uses the systemd driver" },
  { name: /^allocate-node-cidrs$/, value: /^false$/i, reason: "oakum's pod network needs a range for each node" },
  {
    name: /^kubelet-preferred-address-types$/,
    value: /^(?!.*InternalIP)/,
    reason: "lacks InternalIP, the only address that a node has without a cloud controller",
  },
];

/** Taints that a controller of the old cluster takes off each new node. */
const STARTUP_TAINT = /\/(uninitialized|agent-not-ready)\b/;
const STAYS_TAINTED = "nothing in the imported cluster would take this taint off again";

function matchesRule(rule: FlagRule, name: string, value: string | undefined): boolean {
  if (!rule.name.test(name)) return false;
  if (rule.value === undefined) return true;
  return value !== undefined && rule.value.test(value);
}

/** Returns why a flag must be left out. `value` is undefined if it comes from a variable. */
export function whyNotFlag(name: string, value: string | undefined): string | undefined {
  const rule = FLAG_RULES.find((candidate) => matchesRule(candidate, name, value));
  if (rule || value === undefined) return rule?.reason;
  if (/\{\{|\{%|\$\{|\$COREOS_/.test(value)) return CLOUD_INIT;
  return name === "register-with-taints" ? whyNotTaint(value) : undefined;
}

export function whyNotTaint(key: string): string | undefined {
  return STARTUP_TAINT.test(key) ? STAYS_TAINTED : undefined;
}

const HOLDS_ADDRESS = "holds the API's address, which oakum does itself for the cluster's endpoint";

const PATH_RULES: readonly (readonly [path: RegExp, reason: string])[] = [
  [/^\/dev\/null$/, "is only a placeholder"],
  [/kube-vip|^\/etc\/kubernetes\/manifests\/(keepalived|haproxy)|^\/etc\/keepalived\//, HOLDS_ADDRESS],
  [/^\/etc\/kubernetes\/(azure\.json|(cloud|vsphere|aws|gce)[.-]conf(ig)?)$/, NO_CLOUD],
  [/^\/etc\/containerd\/config\.toml$/, "oakum writes this file; to change it, use a HostProfile's containerRuntime"],
  [
    /^\/etc\/(hosts|hostname|fstab)$|^\/etc\/(netplan|cloud|network|systemd\/network|sysconfig\/network-scripts|NetworkManager\/system-connections)\//,
    "sets up the old platform's machines, and could cut off others; if it suits yours, put it in a HostProfile",
  ],
  [/^\/run\/(kubeadm|cluster-api)\//, "only Cluster API's own bootstrap reads it"],
];

/** The files from which systemd gives the kubelet further flags. */
const KUBELET_OPTIONS = /^\/etc\/(default|sysconfig)\/kubelet$|\/kubelet\.service/;

/** Other programs have templates with braces too, so only cloud-init's own variables count in a file. */
const INSTANCE_DATA =
  /\{[{%][^{}]*(?<![\w.$])((ds|v1)[.[]|(local_hostname|instance_id|availability_zone|cloud_name)\b)/;

export function whyNotFile(path: string, content: string): string | undefined {
  const reason = PATH_RULES.find(([pattern]) => pattern.test(path))?.[1];
  if (reason) return reason;
  if (path.startsWith("/etc/kubernetes/manifests/") && /image: .*kube-vip/.test(content)) return HOLDS_ADDRESS;
  if (KUBELET_OPTIONS.test(path) && /--(cloud-provider|cloud-config|provider-id)\b/.test(content)) return NO_CLOUD;
  return path.includes("{{") || INSTANCE_DATA.test(content) ? CLOUD_INIT : undefined;
}
