import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec, InfrastructureSpec, ProjectSpec, Swap } from "../../../../libs/api/index.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { mergeDeclared } from "../../../../libs/profiles/merge.js";
import { nodeProfile } from "./node-profile.js";
import { addRegistryFiles } from "./registries.js";

const CONFIG = "/etc/containerd/config.toml";

function stateOf({ kubeadm = "1.33.4", status = {}, infrastructure = {}, kubernetes = {}, profile = {} } = {}) {
  const node = {
    ...{ versions: { kubeadm, kubelet: "1.33.4" }, roles: ["worker"], address: "" },
    host: kinds.host.complete({ status }),
    infrastructure: InfrastructureSpec.fromPartial(infrastructure),
    project: ProjectSpec.fromPartial({ kubernetes }),
  };
  const others = [{ owner: "own", spec: HostProfileSpec.fromPartial(profile) }];
  const { state, conflicts } = mergeDeclared([...others, ...nodeProfile(node, others)]);
  assert.deepEqual(conflicts, []);
  addRegistryFiles(state, node, () => 'pa"ss');
  return state;
}
const urlsOf = ({ repositories }) => Object.values(repositories).map(({ url }) => url);

test("a node has upstream's repository for each minor that it needs, under upstream's key alone", () => {
  const state = stateOf({ kubeadm: "1.34.1" });
  assert.deepEqual(
    urlsOf(state),
    ["1.34", "1.33"].map((minor) => `https://pkgs.k8s.io/core:/stable:/v${minor}/deb/`),
  );
  assert.match(state.repositories["kubernetes-1.33"].keyFingerprint, /^DE15B144/);
});

test("a mirror takes upstream's place, also for rpm", () => {
  const kubernetes = { packages: { url: "http://mirror.example.com/k8s/", key: "KEY" } };
  const state = stateOf({ kubernetes, status: { facts: { osFamily: "rhel" } } });
  assert.deepEqual(urlsOf(state), ["http://mirror.example.com/k8s/core:/stable:/v1.33/rpm/"]);
  assert.equal(state.repositories["kubernetes-1.33"].key, "KEY");
});

test("containerd fits kubeadm, unless a profile configures it", () => {
  const { content } = stateOf({ infrastructure: { imageRepository: "r.example.com/k8s" } }).files[CONFIG];
  assert.match(content, /sandbox_image = "r.example.com\/k8s\/pause:3.10"\n.*SystemdCgroup = true\n.*config_path/s);
  const profile = { software: { containerRuntime: { state: 1, config: "mine" } } };
  assert.equal(stateOf({ profile }).files[CONFIG].content, "mine");
});

test("a mirror is the only registry asked, and its login is for root's eyes", () => {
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
