// Turns a KubeadmConfigSpec into a group's `bootstrap`.
import { deepEqual } from "fast-equals";
import { CONTROL_PLANE, WORKER } from "../../libs/api/labels.js";
import { byName, type Carried, carry, compact, type DraftFields, isEmpty, layOut } from "./draft.js";
import { filesOf } from "./files.js";
import type { InputNode } from "./input-node.js";
import { whyNotFlag, whyNotTaint } from "./platform.js";

/** How a setting is written, which decides how it is converted. */
export type SettingForm = "text" | "list" | "taints" | "map" | "flags" | "files";

/**
 * Where a setting is in a KubeadmConfigSpec, and where it goes in `bootstrap`. Templates and patches are both converted
 * by these.
 */
export type Setting = Readonly<{ from: readonly string[]; to: readonly string[]; form: SettingForm }>;

function setting(from: string, to: string, form: SettingForm): Setting {
  return { from: from.split("."), to: to.split("."), form };
}

function registration(configuration: string): Setting[] {
  const from = `${configuration}.nodeRegistration`;
  return [
    setting(`${from}.kubeletExtraArgs`, "kubeletExtraArgs", "flags"),
    setting(`${from}.taints`, "taints", "taints"),
    setting(`${from}.ignorePreflightErrors`, "ignorePreflightErrors", "list"),
  ];
}

export const WORKER_SETTINGS: readonly Setting[] = [
  setting("files", "files", "files"),
  ...registration("joinConfiguration"),
];

export const CONTROL_PLANE_SETTINGS: readonly Setting[] = [
  ...WORKER_SETTINGS,
  ...registration("initConfiguration"),
  setting("clusterConfiguration.imageRepository", "imageRepository", "text"),
  setting("clusterConfiguration.featureGates", "featureGates", "map"),
  setting("clusterConfiguration.apiServer.certSANs", "apiServer.certSans", "list"),
  ...["apiServer", "controllerManager", "scheduler"].flatMap((name) => [
    setting(`clusterConfiguration.${name}.extraArgs`, `${name}.extraArgs`, "flags"),
    setting(`clusterConfiguration.${name}.extraVolumes`, `${name}.extraVolumes`, "list"),
  ]),
  setting("clusterConfiguration.etcd.local.extraArgs", "etcd.extraArgs", "flags"),
  ...["imageRepository", "imageTag"].flatMap((name) => [
    setting(`clusterConfiguration.etcd.local.${name}`, `etcd.${name}`, "text"),
    setting(`clusterConfiguration.dns.${name}`, `dns.${name}`, "text"),
  ]),
];

export const FOR_EVERY_NODE = "now holds for every control-plane node, as oakum sets up the first one like the others";

/** Converts a flag. `whole` is the part to leave out if it is refused: the list's item, or the map's value itself. */
export function flagOf(name: string, value: InputNode, whole: InputNode): Carried | undefined {
  if (typeof value.value === "object") return whole.leaveOut("a flag's value must be text");
  const text = value.text() ?? "";
  const reason = whyNotFlag(name, text);
  // In a list, the path does not show which flag it is.
  if (reason) return whole.leaveOut(whole === value ? reason : `${name}: ${reason}`);
  return carry(whole, text);
}

function isControlPlaneTaint(taint: InputNode): boolean {
  return taint.at("key").value === "node-role.kubernetes.io/control-plane" && taint.at("effect").value === "NoSchedule";
}

function taintOf(taint: InputNode): Carried | undefined {
  const carried = carry(taint);
  const reason = whyNotTaint(taint.at("key").text() ?? "");
  if (reason) return taint.leaveOut(reason);
  // The group's roles add this taint, and kubeadm would fail on a second copy.
  return isControlPlaneTaint(taint) ? undefined : carried;
}

/** Converts the items of a setting that Cluster API writes as a list. From v1beta2 on, flags are a list too. */
export function convertItems(form: SettingForm, items: readonly InputNode[]): DraftFields | unknown[] {
  if (form === "files") return filesOf(items);
  if (form !== "flags") return items.map((item) => (form === "taints" ? taintOf(item) : carry(item)));
  return byName(
    items.map((item) => {
      const name = item.at("name").text();
      return [name, flagOf(name ?? "", item.at("value"), item)];
    }),
  );
}

export function convertSetting(form: SettingForm, part: InputNode): unknown {
  if (form === "text") return carry(part, part.text());
  if (form === "map") return byName(part.entries().map(([name, value]) => [name, carry(value)]));
  if (form === "flags" && !part.isList) {
    return byName(part.entries().map(([name, value]) => [name, flagOf(name, value, value)]));
  }
  return convertItems(form, part.items());
}

/** Chooses between a setting's values for the first node and for those that join, as oakum has one for both. */
function chooseRegistration(form: SettingForm, init: InputNode, join: InputNode): unknown {
  const first = convertSetting(form, init);
  const later = convertSetting(form, join);
  if (isEmpty(first) && isEmpty(later)) return undefined;
  if (isEmpty(later)) {
    init.addNote("changed", FOR_EVERY_NODE);
    return first;
  }
  if (isEmpty(first)) {
    join.addNote("changed", FOR_EVERY_NODE);
  } else if (!deepEqual(layOut(first).value, layOut(later).value)) {
    init.leaveOut("differs from joinConfiguration, which is used for every node");
  }
  return later;
}

function leaveOutNodeSettings(part: InputNode): void {
  if (part.at("name").exists) part.at("name").leaveOut("a node has its machine's name");
  if (part.at("criSocket").text()?.endsWith("/run/containerd/containerd.sock") === false) {
    part.at("criSocket").leaveOut("oakum installs containerd");
  }
}

export function bootstrapOf(spec: InputNode, isControlPlane: boolean): DraftFields {
  const bootstrap: DraftFields = {};
  for (const { from, to, form } of isControlPlane ? CONTROL_PLANE_SETTINGS : WORKER_SETTINGS) {
    const [section, ...rest] = from;
    // `chooseRegistration` reads these settings together with those of joinConfiguration.
    if (section === "initConfiguration") continue;
    const value =
      isControlPlane && section === "joinConfiguration"
        ? chooseRegistration(form, spec.descend(["initConfiguration", ...rest]), spec.descend(from))
        : convertSetting(form, spec.descend(from));
    const [outer = "", inner] = to;
    bootstrap[outer] = inner ? compact({ ...(bootstrap[outer] as DraftFields | undefined), [inner]: value }) : value;
  }

  leaveOutNodeSettings(spec.at("joinConfiguration.nodeRegistration"));
  leaveOutNodeSettings(spec.at("initConfiguration.nodeRegistration"));
  for (const commands of ["bootCommands", "preKubeadmCommands", "postKubeadmCommands"].map((name) => spec.at(name))) {
    if (commands.items().length > 0) {
      commands.leaveOut("oakum runs no commands; it installs Kubernetes itself, and a HostProfile declares the rest");
    }
  }
  if (spec.at("users").items().length > 0) spec.at("users").leaveOut("declare accounts in a HostProfile");
  return bootstrap;
}

/** kubeadm taints a control plane unless its taints are listed, so a list without that taint lets pods run there. */
export function rolesOf(spec: InputNode): Carried | undefined {
  const taints = spec.at("joinConfiguration.nodeRegistration.taints", "initConfiguration.nodeRegistration.taints");
  return taints.isList && !taints.items().some(isControlPlaneTaint)
    ? carry(taints, [CONTROL_PLANE, WORKER])
    : undefined;
}
