// Admits a group's `bootstrap`, which holds the settings that go to kubeadm and the kubelet.
import { deepEqual } from "fast-equals";
import { Bootstrap, Component, type Volume } from "../../api/index.js";
import { isLabelKey, isLabelValue } from "../../api/labels.js";
import { DAY_MS, HOUR_MS, isDurationWithin, MINUTE_MS, SECOND_MS } from "../../api/units.js";
import { quote, suggest } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { admitBootstrapFile } from "./files.js";
import { checkPath } from "./host-names.js";
import { checkLabels } from "./metadata.js";

const STATIC_POD_FIELDS: (keyof Component)[] = ["extraArgs", "extraVolumes"];
const IMAGE_FIELDS: (keyof Component)[] = ["imageRepository", "imageTag"];

/** The fields that each component may have. */
const COMPONENT_FIELDS = {
  apiServer: [...STATIC_POD_FIELDS, "certSans"],
  controllerManager: STATIC_POD_FIELDS,
  scheduler: STATIC_POD_FIELDS,
  etcd: ["extraArgs", ...IMAGE_FIELDS],
  dns: IMAGE_FIELDS,
} satisfies Partial<Record<keyof Bootstrap, (keyof Component)[]>>;

/** The fields that a group of workers may have. The others are only for the control plane. */
const WORKER_FIELDS = [
  "kubeletExtraArgs",
  "nodeLabels",
  "taints",
  "files",
  "kubelet",
  "timeouts",
  "ignorePreflightErrors",
];

const KUBEADM_TIMEOUTS = [
  "controlPlaneComponentHealthCheck",
  "kubeletHealthCheck",
  "kubernetesAPICall",
  "etcdAPICall",
  "tlsBootstrap",
  "discovery",
  "upgradeManifests",
];

const PATH_TYPES = ["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"];
const TAINT_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/** Certificates are renewed after two thirds of their validity, and each renewal restarts the control plane. */
const MIN_VALIDITY_MS = 2 * MINUTE_MS;
/** The CA itself lasts ten years. */
const MAX_VALIDITY_MS = 3_650 * DAY_MS;

function checkArguments(args: Readonly<Record<string, string>>, field: Field): void {
  for (const [name, value] of Object.entries(args)) {
    if (!/^[a-z0-9][a-z0-9-]*$/.test(name)) {
      field.at(name).report("a flag's name is lower-case letters, digits and dashes, with none in front");
    }
    if (/\p{Cc}/u.test(value)) field.at(name).report("a flag's value is one line");
  }
}

/** Checks that the text is one word, with no spaces and no leading dash. `expected` says what it should be. */
function checkWord(word: string, expected: string, field: Field): void {
  if (!/^[\w*:][\w.:/@*-]{0,252}$/.test(word)) field.report(`${quote(word)} is not ${expected}`);
}

/** Accepts a known word in any case, and returns it as Kubernetes spells it. */
function admitKnownWord(given: string, known: readonly string[], field: Field): string {
  const found = known.find((word) => word.toLowerCase() === given.toLowerCase());
  if (found === undefined) field.report(`${quote(given)} is not known; ${suggest(given, known)}`);
  return found ?? given;
}

/** Lists the fields of a message that are set although they are not allowed. `blank` is the empty message. */
function findForbiddenFields<T extends object>(message: T, blank: T, allowed: readonly string[]): string[] {
  const names = Object.keys(blank) as (keyof T & string)[];
  return names.filter((name) => !allowed.includes(name) && !deepEqual(message[name], blank[name]));
}

function admitExtraVolume(volume: Volume, field: Field): void {
  field.at("name").requireName(volume.name);
  for (const name of ["hostPath", "mountPath"] as const) {
    const withoutTrailingSlash = volume[name].replace(/(?<=.)\/$/, "");
    checkPath(withoutTrailingSlash, field.at(name));
  }
  if (volume.pathType !== "") volume.pathType = admitKnownWord(volume.pathType, PATH_TYPES, field.at("pathType"));
}

function admitComponent(component: Component, allowed: readonly string[], field: Field): void {
  for (const name of findForbiddenFields(component, Component.create(), allowed)) {
    field.at(name).report("is not for this component; remove it");
  }
  checkArguments(component.extraArgs, field.at("extraArgs"));
  for (const name of ["imageRepository", "imageTag"] as const) {
    if (component[name]) checkWord(component[name], "part of an image's name", field.at(name));
  }
  for (const [index, name] of component.certSans.entries()) {
    checkWord(name, "a name or an address", field.at("certSans", index));
  }
  field.at("extraVolumes").requireDistinctNames(component.extraVolumes);
  for (const [index, volume] of component.extraVolumes.entries()) {
    admitExtraVolume(volume, field.at("extraVolumes", index));
  }
}

function admitComponents(bootstrap: Bootstrap, field: Field): void {
  for (const name of Object.keys(COMPONENT_FIELDS) as (keyof typeof COMPONENT_FIELDS)[]) {
    if (deepEqual(bootstrap[name], Component.create())) bootstrap[name] = undefined;
    if (bootstrap[name]) admitComponent(bootstrap[name], COMPONENT_FIELDS[name], field.at(name));
  }
}

/** Checks the top-level keys of a KubeletConfiguration or a KubeProxyConfiguration. */
function checkConfigurationKeys(configuration: object, field: Field): void {
  for (const name of Object.keys(configuration)) {
    if (name === "apiVersion" || name === "kind") {
      field.at(name).report("is set by oakum; remove it");
    } else if (!/^[a-z][A-Za-z0-9]*$/.test(name)) {
      field.at(name).report("is not the name of a field, such as maxPods; a flag goes under kubeletExtraArgs");
    }
  }
}

function checkKubeadmSettings({ timeouts, ignorePreflightErrors, certificateValidity }: Bootstrap, field: Field): void {
  for (const [name, duration] of Object.entries(timeouts)) {
    const item = field.at("timeouts", name);
    if (!KUBEADM_TIMEOUTS.includes(name)) item.report(`is not one of kubeadm's; ${suggest(name, KUBEADM_TIMEOUTS)}`);
    if (!isDurationWithin(duration, SECOND_MS, HOUR_MS)) item.report("must be between 1s and 1h");
  }
  for (const [index, name] of ignorePreflightErrors.entries()) {
    checkWord(name, "the name of a check, such as NumCPU", field.at("ignorePreflightErrors", index));
  }
  if (certificateValidity && !isDurationWithin(certificateValidity, MIN_VALIDITY_MS, MAX_VALIDITY_MS)) {
    field.at("certificateValidity").report("must be between 2m and 3650d");
  }
}

function admitTaints({ taints }: Bootstrap, field: Field): void {
  for (const [index, taint] of taints.entries()) {
    if (!isLabelKey(taint.key) || !isLabelValue(taint.value)) {
      field.at(index).report("a taint's key and value have the form of a label's");
    }
    taint.effect = admitKnownWord(taint.effect, TAINT_EFFECTS, field.at(index, "effect"));
  }
}

/** Returns undefined for an empty `bootstrap`. Otherwise adding `bootstrap: {}` to a class would replace machines. */
export function admitBootstrap(
  bootstrap: Bootstrap | undefined,
  isControlPlane: boolean,
  field: Field,
): Bootstrap | undefined {
  if (bootstrap === undefined) return undefined;
  admitComponents(bootstrap, field);
  if (!isControlPlane) {
    for (const name of findForbiddenFields(bootstrap, Bootstrap.create(), WORKER_FIELDS)) {
      field.at(name).report("is only for the control plane; move it there");
    }
  }

  if (bootstrap.imageRepository) checkWord(bootstrap.imageRepository, "a registry", field.at("imageRepository"));
  for (const name of Object.keys(bootstrap.featureGates)) {
    checkWord(name, "a feature gate", field.at("featureGates", name));
  }
  checkArguments(bootstrap.kubeletExtraArgs, field.at("kubeletExtraArgs"));
  checkConfigurationKeys(bootstrap.kubelet, field.at("kubelet"));
  checkConfigurationKeys(bootstrap.kubeProxy, field.at("kubeProxy"));
  checkKubeadmSettings(bootstrap, field);

  checkLabels(bootstrap.nodeLabels, field.at("nodeLabels"));
  admitTaints(bootstrap, field.at("taints"));
  for (const [path, file] of Object.entries(bootstrap.files)) admitBootstrapFile(path, file, field.at("files", path));

  return deepEqual(bootstrap, Bootstrap.create()) ? undefined : bootstrap;
}
