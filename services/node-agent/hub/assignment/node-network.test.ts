import assert from "node:assert/strict";
import { test } from "node:test";
import { InfrastructureSpec, ProjectSpec } from "../../../../libs/api/index.js";
import { kinds, MEMBER_FINALIZER } from "../../../../libs/api/kinds.js";
import { withSeenPorts } from "../../agent/drivers/firewall/open-ports.js";
import { describeRule } from "../../agent/drivers/firewall/ruleset.js";
import { judgeApiAddress } from "../membership/plan-api-address.js";
import { planMembers } from "../membership/plan-members.js";
import { planNewcomers } from "../membership/plan-newcomers.js";
import { assignmentFor } from "./desired-state.js";
import { nodeNetworkOf } from "./node-network.js";

const API_ADDRESS = "192.0.2.250";

/** A cluster whose machine `cN` is of the control plane and `wN` a worker, each at 192.0.2.N and 198.51.100.N. */
class Site {
  machines = new Map();
  hosts = new Map();
  firstMachine = "";
  /** The names of the hosts that have not yet loaded the current membership. */
  outdatedHosts = [];
  membership = kinds.clusterMembership.complete({});

  constructor(names, { network, ...more } = {}) {
    this.infrastructure = InfrastructureSpec.fromPartial({
      endpoint: { address: API_ADDRESS, port: 6443 },
      network: { pods: ["10.244.0.0/16"], services: ["10.96.0.0/12"], serviceDomain: "k.example", ...network },
      ...more,
    });
    for (const name of names) this.add(name);
  }

  add(name) {
    const labels = { "oakum/cluster": "k", "oakum/group": name[0] === "c" ? "control-plane" : "work" };
    const metadata = { name, uid: name, labels, finalizers: [MEMBER_FINALIZER] };
    const lastOctet = name.slice(1);
    const status = { instanceId: name, addresses: [`192.0.2.${lastOctet}`] };
    const versions = { kubeadm: "1.33.4", kubelet: "1.33.4" };
    this.machines.set(name, kinds.machine.complete({ metadata, spec: { versions }, status }));

    const facts = {
      addresses: [`192.0.2.${lastOctet}`, `198.51.100.${lastOctet}`],
      networks: ["192.0.2.0/24", "198.51.100.0/24"],
    };
    const reported = { facts, conditions: [{ type: "Connected", status: 1 }], kubernetes: {}, apiAddress: {} };
    this.hosts.set(name, kinds.host.complete({ metadata, status: reported }));
  }

  statusOf(name) {
    return this.hosts.get(name).status;
  }

  join(...names) {
    for (const name of names) this.statusOf(name).kubernetes.joined = true;
  }

  disconnect(name) {
    this.statusOf(name).conditions = [];
  }

  networkOf(name) {
    return nodeNetworkOf(this.machines.get(name), this.infrastructure, this.reconcile().spec);
  }

  /** Makes each host report the peers that it is assigned, as its agent does once it has loaded them. */
  loadPeers(...names) {
    for (const name of names) this.statusOf(name).apiAddress.peers = this.networkOf(name).apiAddress.peers;
  }

  /** Returns the names of the machines that may hold the API's address. */
  allowedHolders() {
    const { members } = this.reconcile().spec;
    return members.filter(({ node }) => node.mayHoldApiAddress).map(({ name }) => name);
  }

  /** Returns why a new machine cannot join yet, or "" if it can. */
  waitOf(name) {
    const { newcomers } = this.reconcile().status;
    return newcomers.find(({ machineUid }) => machineUid === name).message;
  }

  /** Plans the membership as the hub does, stores it and returns it. */
  reconcile() {
    const { infrastructure, firstMachine, membership } = this;
    const hostOf = ({ metadata }) => this.hosts.get(metadata.name);
    const facts = {
      machines: [...this.machines.values()],
      hostOf,
      infrastructure,
      firstMachine,
      before: membership.spec,
    };
    const { spec, members } = planMembers(facts);
    const hasLoaded = ({ metadata }) => !this.outdatedHosts.includes(metadata.name);
    const newcomers = planNewcomers(members, spec, infrastructure, membership.status.newcomers, hasLoaded);
    this.verdict = judgeApiAddress(members, spec, infrastructure).verdict;
    this.membership = kinds.clusterMembership.complete({ spec, status: { newcomers } });
    return this.membership;
  }

  assignmentOf(name, project = {}) {
    const declarations = {
      profiles: [],
      ingressProfiles: [],
      project: ProjectSpec.fromPartial(project),
      hosts: () => [],
      clusterOf: () => undefined,
      machineOf: () => this.machines.get(name),
      infrastructureOf: () => kinds.clusterInfrastructure.complete({ spec: this.infrastructure }),
    };
    return assignmentFor(this.hosts.get(name), declarations, this.reconcile(), { derive: (text) => text });
  }
}

test("before the cluster exists, only the machine that was chosen to be first may hold the API's address", () => {
  const site = new Site(["c1", "c2", "c3"]);
  assert.deepEqual(site.allowedHolders(), []);
  site.firstMachine = "c2";
  assert.deepEqual(site.allowedHolders(), ["c2"]);
  assert.equal(site.networkOf("c2").apiAddress.alone, true);

  site.firstMachine = "c3";
  assert.deepEqual(site.allowedHolders(), ["c3"]);
});

test("a host may hold the address only once it has joined and every holder, even a silent one, has it as a peer", () => {
  const site = new Site(["c1"]);
  site.join("c1");
  assert.deepEqual(site.allowedHolders(), ["c1"]);

  site.add("c2");
  site.loadPeers("c2");
  site.join("c2");
  assert.deepEqual(site.allowedHolders(), ["c1"]);

  site.loadPeers("c1");
  assert.deepEqual(site.allowedHolders(), ["c1", "c2"]);
  assert.equal(site.networkOf("c1").apiAddress.alone, false);

  site.disconnect("c1");
  site.add("c3");
  site.loadPeers("c2", "c3");
  assert.equal(site.waitOf("c3"), "");

  site.join("c3");
  assert.deepEqual(site.allowedHolders(), ["c1", "c2"]);
  site.machines.get("c1").metadata.deletingSince = new Date();
  assert.deepEqual(site.allowedHolders(), ["c1", "c2", "c3"]);
  assert.deepEqual(site.networkOf("c1").apiAddress.heirs, ["192.0.2.2", "192.0.2.3"]);
});

test("the verdict counts the holders of the address, and does not assume that a silent host lacks it", () => {
  const site = new Site(["c1", "c2"]);
  site.loadPeers("c1", "c2");
  site.join("c1", "c2");
  function reason() {
    site.reconcile();
    return site.verdict.reason;
  }

  assert.equal(reason(), "NoHolder");
  site.statusOf("c1").apiAddress.holdsAddress = true;
  assert.equal(reason(), "Held");

  site.statusOf("c2").apiAddress.holdsAddress = true;
  assert.equal(reason(), "SeveralHolders");
  site.statusOf("c2").apiAddress.holdsAddress = false;
  site.disconnect("c1");
  assert.equal(reason(), "HolderSilent");
});

test("an endpoint at a host's own address needs no keepalived and allows no second server, unlike a floating one", () => {
  const site = new Site(["c1", "w3"], { endpoint: { address: "198.51.100.1" } });
  assert.equal(site.networkOf("c1").apiAddress, undefined);
  assert.equal(site.assignmentOf("c1").state.packages.keepalived, undefined);

  site.add("c2");
  assert.deepEqual([site.waitOf("c1"), site.waitOf("w3")], ["", ""]);
  assert.match(site.waitOf("c2"), /is c1's own/);

  const floating = new Site(["c1"]);
  Object.assign(floating.statusOf("c1").facts, {
    addresses: ["192.0.2.1", API_ADDRESS],
    singleAddresses: [API_ADDRESS],
  });
  assert.equal(floating.networkOf("c1").apiAddress.active, true);
  assert.equal(
    new Site(["c1"], { endpoint: { address: API_ADDRESS, via: "external" } }).networkOf("c1").apiAddress,
    undefined,
  );
});

test("a newcomer waits for an address in network.nodes, and then for the other nodes to admit it; a node keeps its address", () => {
  const site = new Site(["c1", "w2"], { network: { nodes: ["198.51.100.0/24"] } });
  site.join("c1");
  site.outdatedHosts = ["c1"];
  site.statusOf("w2").facts.addresses.pop();
  assert.equal(site.waitOf("w2"), "w2 has no address in 198.51.100.0/24 (it has 192.0.2.2); give its host one");

  site.statusOf("w2").facts.addresses.push("198.51.100.2");
  assert.equal(site.waitOf("w2"), "c1 must still let w2 in");
  site.outdatedHosts = [];
  assert.equal(site.waitOf("w2"), "");

  site.outdatedHosts = ["c1"];
  assert.equal(site.waitOf("w2"), "");
  site.statusOf("c1").facts.addresses.pop();
  assert.equal(site.networkOf("c1").apiAddress.ownAddress, "198.51.100.1");

  site.add("w3");
  site.statusOf("w3").facts.networks = ["198.51.100.2/31"];
  assert.match(site.waitOf("w3"), /not on the network of the node at 198.51.100.1/);
});

test("routes follow the Nodes in both families, are kept while no agent sees the cluster, and lead only to pods", () => {
  const site = new Site(["c1", "w2"], { network: { pods: ["10.244.0.0/16", "fd00:244::/56"] } });
  assert.match(site.waitOf("w2"), /no IPv6 address/);
  site.statusOf("c1").facts.addresses.push("2001:db8::1");
  site.statusOf("w2").facts.addresses.push("2001:db8::2");
  const podNetworks = ["10.244.1.0/24", "fd00:244:0:1::/64", "192.0.2.0/25", "10.0.0.0/8", "10.244.2.0/24; x"];
  site.statusOf("c1").kubernetes.cluster = { nodes: [{ name: "w2", podNetworks }] };
  const routes = { "10.244.1.0/24": "192.0.2.2", "fd00:244:0:1::/64": "2001:db8::2" };
  assert.deepEqual(site.networkOf("c1").pods.routes, routes);

  site.disconnect("c1");
  assert.deepEqual(site.networkOf("w2").pods.ownNetworks, Object.keys(routes));
  assert.equal(new Site(["w2"], { network: { podNetwork: "own" } }).networkOf("w2").pods, undefined);
});

test("the firewall follows roles and the pod network, and etcd is for the control plane alone", () => {
  const site = new Site(["c1", "c2", "w3"]);
  const ruleNamesOf = ({ state }) => Object.keys(state.firewall.allow).map((name) => name.replace("kubernetes.", ""));
  const server = site.assignmentOf("c1");
  const worker = site.assignmentOf("w3");
  assert.deepEqual(
    ruleNamesOf(server).filter((name) => !ruleNamesOf(worker).includes(name)),
    ["api", "etcd", "vrrp"],
  );
  assert.deepEqual(server.selectedAddresses["kubernetes.etcd"].items, ["192.0.2.1", "192.0.2.2"]);
  assert.ok(!ruleNamesOf(worker).includes("members.ipip"));
  assert.equal(
    describeRule(worker.state.firewall.allow["kubernetes.members.udp"]),
    "udp 1-65535 from the cluster's members",
  );

  const ownNetworkRules = new Site(["c1"], { network: { podNetwork: "own" } }).assignmentOf("c1").state.firewall.allow;
  assert.equal(
    describeRule(ownNetworkRules["kubernetes.members.tcp"]),
    "tcp 1-21, 23-2378, 2381-65535 from the cluster's members, pods' interfaces",
  );
  assert.equal(new Site(["c1"], { unmanaged: ["firewall"] }).assignmentOf("c1").state.firewall, undefined);
});

test("SSH stays open wherever sshd has listened, unless users have a rule for that port or close it", () => {
  const { firewall } = new Site(["w1"]).assignmentOf("w1").state;
  const portsOf = ({ allow }) => allow["kubernetes.ssh"]?.ports.map(({ first }) => first);
  const earlier = withSeenPorts(firewall, undefined, [{ protocol: "tcp", port: 2222, program: "sshd" }]);
  assert.deepEqual(portsOf(withSeenPorts(firewall, earlier.allow, [])), [22, 2222]);

  const userRule = { protocol: "tcp", ports: [{ first: 2222, last: 2222 }], from: ["192.0.2.9"] };
  assert.deepEqual(
    portsOf(withSeenPorts({ ...firewall, allow: { ...firewall.allow, userRule } }, earlier.allow, [])),
    [22],
  );
  assert.equal(portsOf(withSeenPorts({ ...firewall, closeSsh: true }, earlier.allow, [])), undefined);
});

test("a node that runs oakum's server keeps its ports open, unless users have a rule for them", () => {
  const { firewall } = new Site(["w1"]).assignmentOf("w1").state;
  const listeners = [7443, 7444].map((port) => ({ protocol: "tcp", port, program: "oakum" }));
  const userRule = { protocol: "tcp", ports: [{ first: 7444, last: 7444 }], from: ["192.0.2.9"] };
  const { allow } = withSeenPorts({ ...firewall, allow: { ...firewall.allow, userRule } }, undefined, listeners);
  assert.equal(describeRule(allow["kubernetes.oakum"]), "tcp 7443 from anywhere");
  assert.equal(withSeenPorts(firewall, undefined, []).allow["kubernetes.oakum"], undefined);
});

test("an agent of release 0.1 is sent the proxy's drop-in that it already has", () => {
  const site = new Site(["c1"]);
  site.join("c1");
  site.statusOf("c1").facts = { ...site.statusOf("c1").facts, agentVersion: "0.1.0", cgroupVersion: 0 };
  const { files } = site.assignmentOf("c1", { proxy: { url: "http://proxy.example:3128" } }).state;
  const paths = Object.keys(files).filter((path) => path.includes("kubelet.service.d/oakum-proxy"));
  assert.deepEqual(paths, ["/etc/systemd/system/kubelet.service.d/oakum-proxy.conf"]);
  assert.match(files[paths[0]].content, /^# .*\n\[Service\]\nEnvironment="http_proxy=http:\/\/proxy.example:3128"\n/);
});

test("the proxy is not used inside the cluster, and its settings do not change when a node joins", () => {
  const site = new Site(["c1"]);
  const project = { proxy: { url: "http://proxy.example:3128", noProxy: [".example.com"] } };
  const { proxyEnvironment, state, stateId } = site.assignmentOf("c1", project);
  const unproxied = [
    "127.0.0.1",
    "::1",
    "localhost",
    "c1",
    API_ADDRESS,
    "192.0.2.0/24",
    "10.244.0.0/16",
    "10.96.0.0/12",
  ];
  for (const each of [...unproxied, ".svc", ".k.example", ".example.com"]) {
    assert.ok(proxyEnvironment.no_proxy.split(",").includes(each), each);
  }
  assert.equal(proxyEnvironment.NO_PROXY, proxyEnvironment.no_proxy);

  for (const unit of ["containerd", "kubelet"]) {
    const { content } = state.files[`/etc/systemd/system/${unit}.service.d/oakum-proxy.env`];
    assert.ok(content.includes(`NO_PROXY="${proxyEnvironment.no_proxy}"`), content);
  }
  site.add("c2");
  site.add("w3");
  site.statusOf("c1").facts.addresses.push(API_ADDRESS);
  site.statusOf("c1").facts.singleAddresses.push(API_ADDRESS);
  assert.equal(site.assignmentOf("c1", project).stateId, stateId);
});

test("a host in another subnet is told of vxlan, and joins a cluster that has it", () => {
  function waitIn(podNetwork) {
    const site = new Site(["c1", "w2"], { network: { podNetwork } });
    site.join("c1");
    site.statusOf("w2").facts.networks = ["203.0.113.0/24"];
    return site.waitOf("w2");
  }
  assert.match(waitIn("routed"), /make a cluster with podNetwork: vxlan/);
  assert.equal(waitIn("vxlan"), "");
});

test("where nodes balance the API, a newcomer waits for its own balancer, and a new server for the others' too", () => {
  const site = new Site(["c1", "c2", "w3", "w4"], { endpoint: { via: "nodes", port: 6443 } });
  const load = (name) =>
    Object.assign(site.statusOf(name), { apiBalancer: { peers: site.networkOf(name).apiBalancer.members } });
  site.join("c1", "w3", "w4");
  assert.equal(site.networkOf("c1").apiAddress, undefined);
  assert.match(site.waitOf("c2"), /c2 must still start its balancer/);
  site.statusOf("c2").apiBalancer = { peers: [], problem: "the port is taken" };
  assert.match(site.waitOf("c2"), /cannot run its balancer for the API: the port is taken/);

  for (const name of ["c1", "c2"]) load(name);
  site.disconnect("w4");
  assert.equal(site.waitOf("c2"), "the balancers of w3 must still load c2");
  load("w3");
  assert.equal(site.waitOf("c2"), "");

  const { packages, services } = site.assignmentOf("w3").state;
  assert.deepEqual(
    ["libnginx-mod-stream" in packages, "nginx" in services, "keepalived" in packages],
    [true, true, false],
  );
});
