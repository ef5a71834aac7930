import assert from "node:assert/strict";
import { test } from "node:test";
import { InstanceSpec, OpenTofuSettings } from "../../../../libs/api/index.js";
import {
  findIgnoredInputs,
  findInterfaceProblems,
  inputsOf,
  instanceFromOutputs,
  valuesFor,
} from "./module-interface.js";

const required = { machine_uid: {}, name: {}, tags: {}, user_data: { sensitive: true } };
const moduleWith = (variables = {}, outputs = { id: {} }) => ({ variables: { ...required, ...variables }, outputs });
const inputsFor = (spec) => inputsOf(InstanceSpec.fromPartial({ machineUid: "u", name: "web", ...spec }));

const fitCases = [
  ["the smallest module fits", moduleWith(), {}, /^$/],
  ["an input is missing", { variables: { name: {} }, outputs: { id: {} } }, {}, /lacks the input machine_uid; add/],
  ["user data is not sensitive", moduleWith({ user_data: {} }), {}, /user_data holds a secret/],
  ["a Secret's variable is not sensitive", moduleWith({ a: {} }), { secretVariables: { a: {} } }, /a holds a secret/],
  ["an optional input needs no default", moduleWith({ zone: { required: true } }), {}, /^$/],
  ["an output is sensitive", moduleWith({}, { id: { sensitive: true } }), {}, /output id is shown to every viewer/],
];
for (const [name, declared, settings, expected] of fitCases) {
  test(name, () =>
    assert.match(findInterfaceProblems(declared, OpenTofuSettings.fromPartial(settings)).join(), expected),
  );
}

test("a module gets only what it declares, its own defaults stand, and sizes are rounded up", () => {
  const declared = moduleWith({ zone: { required: true }, cores: {}, memory_mib: {}, size: {} });
  const inputs = inputsFor({ constraints: { memory: 2 ** 20 + 1 }, tags: { "oakum/machine-uid": "forged" } });
  assert.deepEqual(valuesFor(declared, inputs, { size: "s", dropped: 1 }), {
    machine_uid: "u",
    name: "web",
    tags: { "oakum/machine-uid": "u" },
    zone: null,
    memory_mib: 2,
    size: "s",
  });
});

test("a system and an architecture are ignored only if no image stands for them", () => {
  const arm = { os: "debian-12", constraints: { architecture: "arm64" } };
  const declared = moduleWith({ image: {} });
  assert.deepEqual(findIgnoredInputs(inputsFor(arm), declared), ["os", "architecture"]);
  assert.deepEqual(findIgnoredInputs(inputsFor({ ...arm, images: [{ source: "i" }] }), declared), []);
});

const outputCases = [
  ["an id may be a number", { id: 101, addresses: null }, "101"],
  ["an id cannot be empty", { id: "" }, "the module's output id must be one line of 1 to 255 characters"],
  [
    "addresses are a list",
    { id: "a", addresses: "192.0.2.1" },
    "the module's output addresses must be a list of IP addresses",
  ],
];
for (const [name, outputs, expected] of outputCases) {
  test(name, () => {
    const { instance, problem } = instanceFromOutputs(outputs, { machineUid: "u", zone: "" });
    assert.equal(instance?.id ?? problem, expected);
  });
}
