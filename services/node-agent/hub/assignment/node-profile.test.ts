import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec, InfrastructureSpec, ProjectSpec, Swap } from "../../../../libs/api/index.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { mergeDeclared } from "../../../../libs/model/kinds/host-profile/merge.js";
import { nodeProfile } from "./node-profile.js";
import { addRegistryFiles } from "./registries.js";

const CONTAINERD_CONFIG = "/etc/containerd/config.toml";

/** Returns the state that a worker is assigned, and asserts that it does not conflict with the user's `profile`. */
function stateOf({ kubeadm = "1.33.4", status = {}, infrastructure = {}, kubernetes = {}, profile = {} } = {}) {
  const node = {
    versions: { kubeadm, kubelet: "1.33.4" },
    roles: ["worker"],
    address: "",
    host: kinds.host.complete({ metadata: { project: "shop" }, status }),
    infrastructure: InfrastructureSpec.fromPartial(infrastructure),
    project: ProjectSpec.fromPartial({ kubernetes }),
  };
  const others = [{ owner: "own", spec: HostProfileSpec.fromPartial(profile) }];
  const { state, conflicts } = mergeDeclared([...others, ...nodeProfile(node, others)]);
  assert.deepEqual(conflicts, []);

  addRegistryFiles(state, node, { secretValue: () => 'pa"ss', mirrorPassword: () => "for-hosts" });
  return state;
}

const urlsOf = ({ repositories }) => Object.values(repositories).map(({ url }) => url);

test("a node has upstream's repository for each minor that it needs, and trusts only upstream's key", () => {
  const state = stateOf({ kubeadm: "1.34.1" });
  assert.deepEqual(
    urlsOf(state),
    ["1.34", "1.33"].map((minor) => `https://pkgs.k8s.io/core:/stable:/v${minor}/deb/`),
  );
  assert.match(state.repositories["kubernetes-1.33"].keyFingerprint, /^DE15B144/);
});

test("a package mirror replaces upstream's repository, also for rpm", () => {
  const kubernetes = { packages: { url: "http://mirror.example.com/k8s/", key: "KEY" } };
  const state = stateOf({ kubernetes, status: { facts: { osFamily: "rhel" } } });
  assert.deepEqual(urlsOf(state), ["http://mirror.example.com/k8s/core:/stable:/v1.33/rpm/"]);
  assert.equal(state.repositories["kubernetes-1.33"].key, "KEY");
});

test("containerd is configured to match kubeadm, unless a profile configures it", () => {
  const { content } = stateOf({ infrastructure: { imageRepository: "r.example.com/k8s" } }).files[CONTAINERD_CONFIG];
  assert.match(
    content,
    /sandbox_image = "r.example.com\/k8s\/pause:TAG-FROM-KUBEADM"\n.*SystemdCgroup = true\n.*config_path/s,
  );
  const profile = { software: { containerRuntime: { state: 1, config: "mine" } } };
  assert.equal(stateOf({ profile }).files[CONTAINERD_CONFIG].content, "mine");
});

test("a registry's mirror replaces the registry, and only root can read its login", () => {
  const registry = { mirror: "https://m.example.com/v2/k8s", username: "u", password: { name: "s", key: "k" } };
  const { files } = stateOf({ kubernetes: { registries: { "registry.k8s.io": registry } } });
  const { content, mode, restart } = files["/etc/containerd/certs.d/registry.k8s.io/hosts.toml"];
  assert.match(content, /^server = "https:\/\/m.example.com\/v2\/k8s"\n.*\noverride_path = true$/m);
  assert.ok(content.includes(`Authorization = "Basic ${btoa('u:pa"ss')}"`));
  assert.deepEqual([mode, restart], ["0600", []]);
});

test("an adopted node keeps its runtime, sources, modules and swap", () => {
  const { repositories, files, modules, swap, packages, services } = stateOf({
    infrastructure: { unmanaged: ["containerRuntime", "repository"], network: { podNetwork: "own" } },
    kubernetes: { registries: { "docker.io": { mirror: "https://m.example.com" } } },
  });
  assert.deepEqual(
    [repositories, files, modules, swap, Object.keys(packages), Object.keys(services)],
    [{}, {}, [], Swap.UNSPECIFIED, ["kubelet", "kubeadm"], ["kubelet"]],
  );
});

/** The status of a host that is a container, and downloads everything through the hub. */
const LOCAL_HOST_STATUS = { facts: { container: true, hubMirror: "https://oakum:17444" } };

test("a host with no route out downloads from the hub, trusts upstream's key, and is sent no registry's login", () => {
  const registry = { username: "u", password: { name: "s", key: "k" } };
  const { repositories, files } = stateOf({
    status: LOCAL_HOST_STATUS,
    kubernetes: { registries: { "quay.io": registry } },
  });
  const { url, keyUrl, keyFingerprint } = repositories["kubernetes-1.33"];
  assert.match(url, /^https:\/\/oakum:17444\/mirror\/kubernetes\/shop\/\w+\/core:\/stable:\/v1.33\/deb\/$/);
  assert.deepEqual([keyUrl, keyFingerprint.slice(0, 8)], [`${url}Release.key`, "DE15B144"]);

  for (const name of ["registry.k8s.io", "quay.io"]) {
    const { content } = files[`/etc/containerd/certs.d/${name}/hosts.toml`];
    assert.ok(content.includes(`server = "https://oakum:17444/mirror/images/shop/${name}/v2"`), content);
    assert.deepEqual(new Set(content.match(/(?<=Basic )[^"]+/g).map(atob)), new Set(["shop:for-hosts"]));
  }
  const onDisk = stateOf({ status: LOCAL_HOST_STATUS, kubernetes: { packages: { url: "file:/srv/k8s" } } });
  assert.deepEqual(urlsOf(onDisk), ["file:/srv/k8s/core:/stable:/v1.33/deb/"]);
});

test("a host that is a container leaves swap alone, and only there does containerd restrict OOM scores", () => {
  const container = stateOf({ status: LOCAL_HOST_STATUS });
  const machine = stateOf();
  assert.deepEqual([container.swap, machine.swap], [Swap.UNSPECIFIED, Swap.DISABLED]);
  assert.match(container.files[CONTAINERD_CONFIG].content, /restrict_oom_score_adj = true/);
  assert.doesNotMatch(machine.files[CONTAINERD_CONFIG].content, /restrict_oom_score_adj/);
});

test("an agent that cannot ask kubeadm for the pause image is sent no configuration of containerd", () => {
  assert.equal(stateOf({ status: { facts: { agentVersion: "0.1.0" } } }).files[CONTAINERD_CONFIG], undefined);
  assert.ok(stateOf({ status: { facts: { agentVersion: "0.2.0", cgroupVersion: 2 } } }).files[CONTAINERD_CONFIG]);
});

test("Red Hat's family gets containerd from Docker unless it has a source of its own", () => {
  const rockyStateOf = (facts, more) =>
    stateOf({ status: { facts: { osFamily: "rhel", osId: "rocky", ...facts } }, ...more });
  const { packages, repositories } = rockyStateOf();
  assert.ok(packages["containerd.io"] && !packages.containerd);
  assert.match(repositories.containerd.url, /^https:\/\/download.docker.com\/linux\/rhel\//);

  const epel = { repositories: { extra: { url: "https://example.com/epel/9/" } } };
  for (const state of [
    rockyStateOf({ hasOwnContainerd: true }),
    rockyStateOf({ osId: "fedora" }),
    rockyStateOf({}, { profile: epel }),
  ]) {
    assert.ok(state.packages.containerd && !state.packages["containerd.io"] && !state.repositories.containerd);
  }
});

test("a node gets conntrack while its kubeadm checks for it", () => {
  assert.ok(stateOf({ kubeadm: "1.31.14" }).packages.conntrack);
  assert.equal(stateOf({ kubeadm: "1.32.0" }).packages.conntrack, undefined);
});
