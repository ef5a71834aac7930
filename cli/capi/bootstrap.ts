// Turns a KubeadmConfigSpec into a group's `bootstrap`.
import { deepEqual } from "fast-equals";
import { CONTROL_PLANE, WORKER } from "../../libs/api/labels.js";
import { byName, type Carried, carry, compact, type Fields, isEmpty, layOut } from "./draft.js";
import { filesOf } from "./files.js";
import type { Part } from "./part.js";
import { whyNotFlag, whyNotTaint } from "./platform.js";

export type Form = "text" | "list" | "taints" | "map" | "flags" | "files";

/** Where a setting is in a KubeadmConfigSpec, and where in `bootstrap`. Templates and patches both go by these. */
export type Setting = Readonly<{ from: readonly string[]; to: readonly string[]; form: Form }>;

function setting(from: string, to: string, form: Form): Setting {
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

export function flagOf(name: string, value: Part, whole: Part): Carried | undefined {
  if (typeof value.value === "object") return whole.leave("a flag's value must be text");
  const text = value.text() ?? "";
  const reason = whyNotFlag(name, text);
  // In a list, the path does not show which flag it is.
  if (reason) return whole.leave(whole === value ? reason : `${name}: ${reason}`);
  return carry(whole, text);
}

function isControlPlaneTaint(taint: Part): boolean {
  return taint.at("key").value === "node-role.kubernetes.io/control-plane" && taint.at("effect").value === "NoSchedule";
}

function taintOf(taint: Part): Carried | undefined {
  const carried = carry(taint);
  const reason = whyNotTaint(taint.at("key").text() ?? "");
  if (reason) return taint.leave(reason);
  // The group's roles give this one, and kubeadm would fail on a second copy.
  return isControlPlaneTaint(taint) ? undefined : carried;
}

/** Converts the items of a setting that Cluster API writes as a list. Flags are one from v1beta2 on. */
export function convertItems(form: Form, items: readonly Part[]): Fields | unknown[] {
  if (form === "files") return filesOf(items);
  if (form !== "flags") return items.map((item) => (form === "taints" ? taintOf(item) : carry(item)));
  return byName(
    items.map((item) => {
      const name = item.at("name").text();
      return [name, flagOf(name ?? "", item.at("value"), item)];
    }),
  );
}

export function convertSetting(form: Form, part: Part): unknown {
  if (form === "text") return carry(part, part.text());
  if (form === "map") return byName(part.entries().map(([name, value]) => [name, carry(value)]));
  if (form === "flags" && !part.isList) {
    return byName(part.entries().map(([name, value]) => [name, flagOf(name, value, value)]));
  }
  return convertItems(form, part.items());
}

/** Oakum has one registration for the first node and for those that join. */
function chooseRegistration(form: Form, init: Part, join: Part): unknown {
  const first = convertSetting(form, init);
  const later = convertSetting(form, join);
  if (isEmpty(first) && isEmpty(later)) return undefined;
  if (isEmpty(first) || isEmpty(later)) {
    (isEmpty(later) ? init : join).remark("changed", FOR_EVERY_NODE);
  } else if (!deepEqual(layOut(first).value, layOut(later).value)) {
    init.leave("differs from joinConfiguration, which is used for every node");
  }
  return isEmpty(later) ? first : later;
}

function explainRegistration(part: Part): void {
  if (part.at("name").exists) part.at("name").leave("a node has its machine's name");
  if (part.at("criSocket").text()?.endsWith("/run/containerd/containerd.sock") === false) {
    part.at("criSocket").leave("oakum installs containerd");
  }
}

export function bootstrapOf(spec: Part, isControlPlane: boolean): Fields {
  const bootstrap: Fields = {};
  for (const { from, to, form } of isControlPlane ? CONTROL_PLANE_SETTINGS : WORKER_SETTINGS) {
    const [section, ...rest] = from;
    if (section === "initConfiguration") continue;
    const value =
      isControlPlane && section === "joinConfiguration"
        ? chooseRegistration(form, spec.descend(["initConfiguration", ...rest]), spec.descend(from))
        : convertSetting(form, spec.descend(from));
    const [outer = "", inner] = to;
    bootstrap[outer] = inner ? compact({ ...(bootstrap[outer] as Fields | undefined), [inner]: value }) : value;
  }
  explainRegistration(spec.at("joinConfiguration.nodeRegistration"));
  explainRegistration(spec.at("initConfiguration.nodeRegistration"));
  for (const commands of ["bootCommands", "preKubeadmCommands", "postKubeadmCommands"].map((name) => spec.at(name))) {
    if (commands.items().length > 0) {
      commands.leave("oakum runs no commands; it installs Kubernetes itself, and a HostProfile declares the rest");
    }
  }
  if (spec.at("users").items().length > 0) spec.at("users").leave("declare accounts in a HostProfile");
  return bootstrap;
}

/** kubeadm taints a control plane unless its taints are listed, so a list without that taint lets pods run there. */
export function rolesOf(spec: Part): Carried | undefined {
  const taints = spec.at("joinConfiguration.nodeRegistration.taints", "initConfiguration.nodeRegistration.taints");
  return taints.isList && !taints.items().some(isControlPlaneTaint)
    ? carry(taints, [CONTROL_PLANE, WORKER])
    : undefined;
}
