import assert from "node:assert/strict";
import { test } from "node:test";
import { ProviderSpec } from "../../../api/index.js";
import { Field } from "../../manifest/field.js";
import { openTofuRules } from "./opentofu.js";

function problemsOf(settings) {
  const findings = { problems: [], mentions: [] };
  const spec = ProviderSpec.fromPartial({ opentofu: { module: "/etc/oakum/vm", ...settings } });
  openTofuRules.admitSettings(spec, new Field(findings, 0));
  return findings.problems.map(({ path, message }) => `${path}: ${message}`).join("\n");
}

const secret = { name: "cloud", key: "token" };
const cases = [
  ["wants a module", { module: "" }, /^module: is required/],
  ["refuses a module that is not a folder's path", { module: "git::https://example.com/vm" }, /^module: a path starts/],
  ["refuses a relative program", { program: "bin/tofu" }, /^program: a path starts/],
  ["refuses a variable that oakum sets", { variables: { user_data: "" } }, /^variables.user_data: is an input/],
  ["refuses a variable that is set twice", { variables: { a: 1 }, secretVariables: { a: secret } }, /is also among/],
  ["refuses tofu's own log", { environment: { TF_LOG_PATH: "/tmp/log" } }, /would change how oakum runs OpenTofu/],
  ["refuses arguments for tofu", { environment: { TF_CLI_ARGS_apply: "-lock=false" } }, /would change how/],
  ["points a TF_VAR_ to the variables", { secretEnvironment: { TF_VAR_API_TOKEN: secret } }, /move it to variables/],
  ["refuses a malformed name", { environment: { "A=B": "" } }, /is not an environment variable's name/],
  ["accepts an admin's own choice of files", { environment: { TF_CLI_CONFIG_FILE: "/etc/tofurc" } }, /^$/],
];
for (const [name, settings, expected] of cases) test(name, () => assert.match(problemsOf(settings), expected));

test("a Secret can fill the credentials of the usual providers", () => {
  const clouds = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "HCLOUD_TOKEN", "OS_APPLICATION_CREDENTIAL_SECRET"];
  const others = ["OS_USERNAME", "PROXMOX_VE_API_TOKEN", "PM_PASS", "VSPHERE_USER", "TF_TOKEN_registry_example_com"];
  for (const name of [...clouds, ...others]) assert.equal(problemsOf({ secretEnvironment: { [name]: secret } }), "");
});

test("a Secret, which any operator can edit, cannot fill a variable that chooses code or files", () => {
  const code = ["PATH", "LD_PRELOAD", "NODE_OPTIONS", "BASH_ENV", "GIT_ASKPASS", "GIT_CONFIG_KEY_0", "HTTPS_PROXY"];
  const files = ["HOME", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_CREDENTIALS", "TF_CLI_CONFIG_FILE"];
  for (const name of [...code, ...files]) {
    assert.match(problemsOf({ secretEnvironment: { [name]: secret } }), /is not named like a credential/, name);
  }
});
