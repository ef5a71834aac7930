// A cluster as an administrator builds it: shell commands on each host, and no oakum.
import { documents } from "../support/manifests.js";
import { ClusterAccess } from "./access.js";
import { merged, POD_NETWORK } from "./manifests.js";
import { OLDER } from "./upstreams.js";

const KUBECTL = "kubectl --kubeconfig=/etc/kubernetes/admin.conf";

// A node in a container needs the next three settings, which are the ones that kind uses.
const IGNORE_PREFLIGHT = "--ignore-preflight-errors=SystemVerification";
const KUBE_PROXY = { conntrack: { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" } };
const KUBELET = {
  failSwapOn: false,
  evictionHard: { "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%" },
  imageGCHighThresholdPercent: 100,
};

const writeFileScript = (path, text) => `mkdir -p "$(dirname ${path})"; cat >${path} <<'END'\n${text}\nEND`;

function repositoryScript({ packages }, version) {
  const url = `${packages.url}/core:/stable:/v${version.replace(/\.\d+$/, "")}/deb/`;
  return `${writeFileScript("/etc/apt/keyrings/kubernetes.asc", packages.key)}
echo 'deb [signed-by=/etc/apt/keyrings/kubernetes.asc] ${url} /' >/etc/apt/sources.list.d/kubernetes.list
apt-get update -qq`;
}

function mirrorsScript({ registries }) {
  const files = Object.entries(registries).map(([name, { mirror }]) =>
    writeFileScript(`/etc/containerd/certs.d/${name}/hosts.toml`, `server = "${mirror}"\n[host."${mirror}"]`),
  );
  return files.join("\n");
}

/** Returns a script that installs and holds the packages `names` at a version, and installs `others` with them. */
function installScript(version, names, ...others) {
  const pinned = names.map((name) => `'${name}=${version}-*'`);
  return `apt-get install -qqy --allow-change-held-packages ${[...pinned, ...others].join(" ")}
apt-mark hold ${names.join(" ")}`;
}

const CONTAINERD_CONFIG = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "PAUSE"
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true`;

function prepareScript({ sources, version }, ...others) {
  return `${repositoryScript(sources, version)}
${installScript(version, ["kubeadm", "kubelet", "kubectl"], "containerd", ...others)}
${writeFileScript("/etc/containerd/config.toml", CONTAINERD_CONFIG)}
sed -i "s,PAUSE,$(kubeadm config images list --kubernetes-version=${version} | grep /pause:)," /etc/containerd/config.toml
${mirrorsScript(sources)}
systemctl restart containerd
echo net.ipv4.ip_forward=1 >/etc/sysctl.d/kubernetes.conf; sysctl -q -p /etc/sysctl.d/kubernetes.conf`;
}

function keepalivedScript(address, host, controlPlanes) {
  const peers = controlPlanes.filter((other) => other !== host).map((other) => other.address);
  const config = `vrrp_instance api {
  interface host0
  state ${host === controlPlanes[0] ? "MASTER" : "BACKUP"}
  priority ${200 - controlPlanes.indexOf(host)}
  virtual_router_id ${address.split(".").at(-1)}
  ${peers.length > 0 ? `unicast_peer {\n${peers.join("\n")}\n}` : ""}
  virtual_ipaddress {
    ${address}/32
  }
}`;
  return `${writeFileScript("/etc/keepalived/keepalived.conf", config)}\nsystemctl restart keepalived`;
}

function initScript(host, { version, address, clusterConfiguration }) {
  const apiVersion = "kubeadm.k8s.io/v1beta4";
  const cluster = {
    apiVersion,
    kind: "ClusterConfiguration",
    kubernetesVersion: `v${version}`,
    controlPlaneEndpoint: `${address ?? host.address}:6443`,
    networking: { podSubnet: POD_NETWORK },
  };
  const config = [
    { apiVersion, kind: "InitConfiguration", localAPIEndpoint: { advertiseAddress: host.address } },
    merged(cluster, clusterConfiguration),
    { apiVersion: "kubeproxy.config.k8s.io/v1alpha1", kind: "KubeProxyConfiguration", ...KUBE_PROXY },
    { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", ...KUBELET },
  ];
  return `${writeFileScript("/root/kubeadm.yaml", documents(...config.map((part) => JSON.stringify(part))))}
kubeadm init --config=/root/kubeadm.yaml --upload-certs ${IGNORE_PREFLIGHT}`;
}

/** Returns a script that gives a node a bridge for its pods, and a route to those of every other node. */
function podNetworkScript(host, hosts, rangeOf) {
  const ipam = { type: "host-local", ranges: [[{ subnet: rangeOf(host) }]], routes: [{ dst: "0.0.0.0/0" }] };
  const plugins = [{ type: "bridge", bridge: "cni0", isGateway: true, hairpinMode: true, ipam }];
  const routes = hosts
    .filter((other) => other !== host)
    .map((other) => `ip route replace ${rangeOf(other)} via ${other.address}`);
  const config = JSON.stringify({ cniVersion: "1.0.0", name: "pods", plugins });
  return [...routes, writeFileScript("/etc/cni/net.d/10-pods.conflist", config)].join("\n");
}

/**
 * Builds a cluster on hosts from `bareHosts`, of which the first `controlPlanes` run the control plane. `sources` come
 * from `exposeUpstreams`. If `address` is given, keepalived holds it for the API. All hosts install at once, and
 * those of the control plane pull their images while the first runs `kubeadm init`. Resolves to a ClusterAccess, once
 * the nodes, DNS and kube-proxy are ready.
 */
export async function plainCluster(hosts, options) {
  const { controlPlanes = 1, version = OLDER, sources, address, clusterConfiguration } = options;
  const [first] = hosts;
  const members = hosts.slice(0, controlPlanes);
  const workers = hosts.slice(controlPlanes);

  async function install(host) {
    const holdsAddress = address && members.includes(host);
    await host.sh(prepareScript({ sources, version }, ...(holdsAddress ? ["keepalived", "curl"] : [])));
    // With no default route, a kubelet finds no address by itself.
    await host.sh(`echo KUBELET_EXTRA_ARGS=--node-ip=${host.address} >/etc/default/kubelet`);
    if (holdsAddress) await host.sh(keepalivedScript(address, host, members));
    if (host !== first && members.includes(host))
      await host.sh(`kubeadm config images pull --kubernetes-version=${version}`);
  }

  const [initOutput] = await Promise.all([
    install(first).then(() => first.sh(initScript(first, { version, address, clusterConfiguration }))),
    ...hosts.slice(1).map(install),
  ]);

  const joinCommand = `${/kubeadm join .*?sha256:\w+/s.exec(initOutput)[0]} ${IGNORE_PREFLIGHT}`;
  const asMember = `--control-plane ${/--certificate-key \w+/.exec(initOutput)[0]} --apiserver-advertise-address`;

  async function joinInTurn(queue) {
    for (const host of queue) {
      await host.sh(members.includes(host) ? `${joinCommand} ${asMember} ${host.address}` : joinCommand);
    }
  }

  // The members of the control plane join one after another, while all workers join at once.
  const queues = [members.slice(1), ...workers.map((host) => [host])];
  await Promise.all(queues.map(joinInTurn));

  await first.sh(`${KUBECTL} wait nodes --all --for=jsonpath={.spec.podCIDR} --timeout=300s`);
  const { items } = JSON.parse(await first.sh(`${KUBECTL} get nodes -o json`));
  const rangeOf = ({ name }) => items.find(({ metadata }) => metadata.name === name).spec.podCIDR;
  await Promise.all(hosts.map((host) => host.sh(podNetworkScript(host, hosts, rangeOf))));
  await first.sh(`${KUBECTL} wait nodes --all --for=condition=Ready --timeout=300s
for each in deployment/coredns daemonset/kube-proxy; do ${KUBECTL} -n kube-system rollout status $each --timeout=300s; done`);
  return new ClusterAccess(await first.sh("cat /etc/kubernetes/admin.conf"));
}

/** A kubelet of a new minor restarts the static pods some seconds after it has started. */
const WAIT_FOR_STEADY_API = `ready=0
for attempt in $(seq 180); do
  if ${KUBECTL} --request-timeout=2s get --raw /readyz; then ready=$((ready + 1)); else ready=0; fi
  [ $ready -lt 20 ] || exit 0
  sleep 1
done
exit 1`;

/** Upgrades a cluster that `plainCluster` has built, one host at a time and in the same order. */
export async function upgradePlainCluster(hosts, sources, version) {
  const [first] = hosts;
  for (const host of hosts) {
    const verb = host === first ? `apply --yes v${version}` : "node";
    await host.sh(
      `${repositoryScript(sources, version)}\n${installScript(version, ["kubeadm"])}\nkubeadm upgrade ${verb} ${IGNORE_PREFLIGHT}`,
    );
    await first.sh(`${KUBECTL} drain ${host.name} --ignore-daemonsets --timeout=120s`);
    await host.sh(`${installScript(version, ["kubelet", "kubectl"])}\nsystemctl restart kubelet`);
    if (host === first) await first.sh(WAIT_FOR_STEADY_API);
    await first.sh(`${KUBECTL} uncordon ${host.name}`);
  }
}
