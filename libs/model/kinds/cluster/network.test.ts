import assert from "node:assert/strict";
import { test } from "node:test";
import { InfrastructureSpec } from "../../../api/index.js";
import { kinds } from "../../../api/kinds.js";
import { mergeEndpoint, mergeNetwork } from "../../cluster/network-defaults.js";
import { Field } from "../../manifest/field.js";
import { checkNetwork, checkNetworkChange } from "./network.js";

function specOf(given) {
  const { endpoint, network, provider } = InfrastructureSpec.fromPartial(given);
  return InfrastructureSpec.fromPartial({
    provider,
    endpoint: mergeEndpoint(endpoint),
    network: mergeNetwork(network),
  });
}

function problemsOf(check) {
  const problems = [];
  check(new Field({ problems, mentions: [] }, 0));
  return problems.map(({ message }) => message).join();
}

const settingCases = [
  ["nodes need no address", { endpoint: { via: "nodes" }, network: { podNetwork: "vxlan" } }, /^$/],
  [
    "the API cannot have the port of the nodes' balancers",
    { endpoint: { via: "nodes", port: 6444 } },
    /needs for something else/,
  ],
  ["a provider is not told a name", { endpoint: { via: "provider", address: "api.example" } }, /only an IP address/],
  ["a typo gets a suggestion", { network: { podNetwork: "vxlna" } }, /vxlan/],
  ["a tunnel needs kube-proxy", { network: { podNetwork: "vxlan", kubeProxy: false } }, /no Services without it/],
];
for (const [name, given, want] of settingCases) {
  test(name, () =>
    assert.match(
      problemsOf((field) => checkNetwork(specOf(given), field)),
      want,
    ),
  );
}

const byDefault = { endpoint: { via: "provider", address: "lb.example" } };
const changeCases = [
  ["a routed network cannot become a tunnel", {}, {}, { network: { podNetwork: "vxlan" } }, /cannot be changed/],
  ["nodes keep their balancers", { endpoint: { via: "nodes" } }, {}, {}, /to or from nodes/],
  ["a default stays", {}, byDefault, {}, /^$/],
  ["a default can be spelt out", {}, byDefault, { endpoint: { via: "provider" } }, /^$/],
  ["a default cannot be replaced", {}, byDefault, { endpoint: { via: "external" } }, /to or from provider/],
  ["a load balancer stays at its Provider", { provider: "a" }, byDefault, { provider: "b" }, /of Provider a; keep/],
];
for (const [name, before, status, after, want] of changeCases) {
  test(name, () => {
    const stored = kinds.clusterInfrastructure.complete({ spec: specOf(before), status });
    assert.match(
      problemsOf((field) => checkNetworkChange(stored, specOf(after), true, field)),
      want,
    );
  });
}
