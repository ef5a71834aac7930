import { HIDDEN, hideAllText, hideByName, hideInUrls } from "./hide.js";

/** Returns what is shown of a field. `message` is the one that holds it. */
export type FieldRule = (value: unknown, message: Readonly<Record<string, unknown>>) => unknown;

const READABLE_BY_OTHERS = 0o004;

/** A file that declares no mode keeps the one that it has on the host, which may well be private. */
const hideUnlessPublic: FieldRule = (content, { mode }) => {
  const isPublic = (Number.parseInt(String(mode), 8) & READABLE_BY_OTHERS) !== 0;
  return isPublic ? hideInUrls(String(content)) : hideAllText(content);
};

/** Shows the program of a command line, and hides its arguments. */
const hideArguments: FieldRule = (argv) =>
  (argv as string[]).map((word, index) => (index === 0 ? word : hideAllText(word)));

const hideQuery: FieldRule = (path) => String(path).replace(/\?.+/s, `?${HIDDEN}`);

/** The fields in which users write passwords, by their full names. In every other field, only URLs are redacted. */
export const PRIVATE_FIELDS: Readonly<Record<string, FieldRule>> = {
  "oakum.nodeagent.v1.File.content": hideUnlessPublic,
  "oakum.nodeagent.v1.File.template": hideUnlessPublic,
  "oakum.nodeagent.v1.File.base64": hideAllText,
  "oakum.nodeagent.v1.Block.content": hideAllText,
  "oakum.nodeagent.v1.Block.template": hideAllText,
  "oakum.nodeagent.v1.Line.content": hideAllText,
  "oakum.nodeagent.v1.Line.template": hideAllText,
  "oakum.nodeagent.v1.HostCommand.run": hideArguments,
  "oakum.nodeagent.v1.HostCommand.unless": hideArguments,
  "oakum.nodeagent.v1.HostCommand.environment": hideAllText,
  "oakum.nodeagent.v1.HostCommand.input": hideAllText,
  "oakum.nodeagent.v1.Timer.run": hideArguments,
  "oakum.nodeagent.v1.DebconfAnswer.value": hideAllText,
  "oakum.nodeagent.v1.File.check": hideArguments,
  "oakum.nodeagent.v1.Probe.run": hideArguments,
  "oakum.nodeagent.v1.HttpProbe.path": hideQuery,
  "oakum.nodeagent.v1.ServiceSlot.config": hideAllText,
  "oakum.nodeagent.v1.Addon.content": hideAllText,
  "oakum.nodeagent.v1.Component.extra_args": hideByName,
  "oakum.nodeagent.v1.Bootstrap.kubelet_extra_args": hideByName,
  "oakum.nodeagent.v1.Bootstrap.kubelet": hideByName,
  "oakum.nodeagent.v1.Bootstrap.kube_proxy": hideByName,
  "oakum.provisioner.v1.InstanceSettings.cloud_init": hideAllText,
  "oakum.provisioner.v1.ExternalSettings.settings": hideAllText,
  "oakum.provisioner.v1.OpenTofuSettings.variables": hideAllText,
  "oakum.provisioner.v1.OpenTofuSettings.environment": hideAllText,
  "oakum.provisioner.v1.Ingress.health_check_path": hideQuery,
  // cloud-init prints the output of the user's commands, and any passwords that it makes up.
  "oakum.provisioner.v1.MachineStatus.console": hideAllText,
  "oakum.system.v1.Cause.console": hideAllText,
  // LXD's profiles carry cloud-init and environment variables.
  "oakum.provider.v1.InstanceProfile.config": hideAllText,
  "oakum.provider.v1.ProfileDevice.config": hideByName,
  // A template can put any of these into a private file.
  "oakum.nodeagent.v1.HostProfileSpec.values": hideAllText,
  "oakum.system.v1.ProjectSpec.values": hideAllText,
  "oakum.system.v1.ProjectSpec.host_values": hideAllText,
  "oakum.topology.v1.ClusterSpec.values": hideAllText,
  "oakum.topology.v1.GroupTopology.values": hideAllText,
  // A patch can put any of these into a private file.
  "oakum.topology.v1.ClusterSpec.variables": hideAllText,
  "oakum.topology.v1.GroupTopology.variables": hideAllText,
  "oakum.topology.v1.Schema.default": hideAllText,
  "oakum.topology.v1.PatchOperation.value": hideAllText,
  "oakum.topology.v1.ValueSource.expression": hideAllText,
};
