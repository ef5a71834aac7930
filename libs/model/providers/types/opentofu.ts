import { OpenTofuSettings, type ProviderSpec } from "../../../api/index.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { checkPath } from "../../rules/host-names.js";
import type { ProviderRules } from "../provider-rules.js";

/** The variables of a module that oakum sets for each machine. */
export const OPENTOFU_INPUTS = [
  "machine_uid",
  "name",
  "user_data",
  "tags",
  "roles",
  "zone",
  "image",
  "os",
  "architecture",
  "cores",
  "memory_mib",
  "root_disk_gib",
  "placement",
] as const;

/** Each run starts the module's providers anew, and a large one takes several hundred megabytes. */
const DEFAULT_PARALLEL = 4;

const VARIABLE_NAME = /^[A-Za-z_][\w-]*$/;
const ENVIRONMENT_NAME = /^[A-Za-z_]\w*$/;
/** These would move the state, write it or the credentials in the clear, or change what a command does. */
const RESERVED_ENVIRONMENT =
  /^TF_(ENCRYPTION|DATA_DIR|WORKSPACE|INPUT|CLI_ARGS.*|LOG.*|TEMP_LOG_PATH|STATE_PERSIST_INTERVAL|PLUGIN_CACHE_DIR)$/;
/**
 * Any operator can edit a Secret. Variables such as `LD_PRELOAD`, `AWS_CONFIG_FILE` and `GIT_SSH_COMMAND` choose code
 * to run, and no list of them is complete, so a Secret may fill only a variable that is named like a credential.
 */
const CREDENTIAL_NAME = /^TF_TOKEN_|_(TOKEN|PASSWORD|PASS|SECRET|KEY|ID|USER|USERNAME)$/;

function checkVariableName(name: string, field: Field): void {
  if (!VARIABLE_NAME.test(name)) {
    field.report("is not a variable's name; use letters, digits, _ and -");
  } else if (OPENTOFU_INPUTS.some((input) => input === name)) {
    field.report("is an input that oakum sets for each machine; remove it");
  }
}

function checkVariables({ variables, secretVariables }: OpenTofuSettings, field: Field): void {
  for (const name of Object.keys(variables)) checkVariableName(name, field.at("variables", name));
  for (const [name, secret] of Object.entries(secretVariables)) {
    const item = field.at("secretVariables", name);
    checkVariableName(name, item);
    admitSecretKey(secret, item);
    if (Object.hasOwn(variables, name)) item.report("is also among the variables; remove one");
  }
}

function findEnvironmentProblem(name: string): string | undefined {
  if (!ENVIRONMENT_NAME.test(name)) return "is not an environment variable's name; use letters, digits and _";
  if (name.startsWith("TF_VAR_")) return "sets a variable of the module; move it to variables or secretVariables";
  return RESERVED_ENVIRONMENT.test(name) ? "would change how oakum runs OpenTofu; remove it" : undefined;
}

function findSecretEnvironmentProblem(name: string, { environment }: OpenTofuSettings): string | undefined {
  if (Object.hasOwn(environment, name)) return "is also in the environment; remove one";
  if (CREDENTIAL_NAME.test(name)) return undefined;
  return (
    "is not named like a credential, such as HCLOUD_TOKEN, and any operator can edit a Secret; " +
    "move it to environment, or give it to the module through secretVariables"
  );
}

function checkEnvironment(settings: OpenTofuSettings, field: Field): void {
  for (const [name, value] of Object.entries(settings.environment)) {
    const item = field.at("environment", name);
    const problem = findEnvironmentProblem(name);
    if (problem) item.report(problem);
    if (value.includes("\0")) item.report("cannot hold a NUL character");
  }
  for (const [name, secret] of Object.entries(settings.secretEnvironment)) {
    const item = field.at("secretEnvironment", name);
    const problem = findEnvironmentProblem(name) ?? findSecretEnvironmentProblem(name, settings);
    if (problem) item.report(problem);
    admitSecretKey(secret, item);
  }
}

function admitSettings(spec: ProviderSpec, field: Field): void {
  spec.maxParallel ??= DEFAULT_PARALLEL;
  spec.opentofu ??= OpenTofuSettings.create();
  const settings = spec.opentofu;

  if (settings.module === "") field.at("module").report("is required; give the path of the module's folder");
  for (const name of ["module", "program", "providerMirror"] as const) {
    if (settings[name] !== "") checkPath(settings[name], field.at(name));
  }
  checkVariables(settings, field);
  checkEnvironment(settings, field);
}

/** Instances of a user's own OpenTofu module. Their networks and disks are the module's business. */
export const openTofuRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: false,
    discoversZones: false,
    hasNetworks: false,
    hasLoadBalancers: false,
    findsHub: false,
    needsHubMirrors: false,
  },
  images: "optional",
  machineOptions: ["cores", "memory", "architecture", "rootDisk", "os", "placement"],
  admitSettings,
};
