import assert from "node:assert/strict";
import { test } from "node:test";
import { MachineClass, ProviderSpec } from "../../api/index.js";
import { Field } from "../manifest/field.js";
import { checkFit } from "./fit.js";

function problemsOf({ provider, machine = {}, zones = [] }) {
  const findings = { problems: [], mentions: [] };
  const machineClass = MachineClass.fromPartial({ provider: "lab", ...machine });
  checkFit(machineClass, zones, ProviderSpec.fromPartial(provider), new Field(findings, 0));
  return findings.problems.map(({ message }) => message).join("\n");
}

const cores = { constraints: { cores: 2 } };
const volume = { volumes: { data: { size: 1 } } };
const cases = [
  ["accepts an option that the type has", { provider: { type: "local" }, machine: cores }, /^$/],
  [
    "refuses an option that it lacks",
    { provider: { type: "static" }, machine: cores },
    /cores means nothing to the type static/,
  ],
  ["leaves an unknown type to the Provider's own check", { provider: { type: "cloud" }, machine: cores }, /^$/],
  [
    "refuses a system that the type cannot run",
    { provider: { type: "local" }, machine: { os: "rocky-9" } },
    /has no os/,
  ],
  ["refuses a zone that is not listed", { provider: { type: "libvirt" }, zones: ["a"] }, /has no zone "a"/],
  ["accepts a zone that the provider may discover", { provider: { type: "lxd" }, zones: ["a"] }, /^$/],
  ["holds such a provider to its own list", { provider: { type: "lxd", zones: ["b"] }, zones: ["a"] }, /has no zone/],
  ["wants a path for a container's volume", { provider: { type: "lxd" }, machine: volume }, /needs a path/],
  [
    "wants none for a virtual machine's",
    { provider: { type: "lxd", lxd: { virtualMachines: true } }, machine: volume },
    /^$/,
  ],
];
for (const [name, given, expected] of cases) test(name, () => assert.match(problemsOf(given), expected));
