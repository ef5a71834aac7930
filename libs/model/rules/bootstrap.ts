import { deepEqual } from "fast-equals";
import { Bootstrap, Component } from "../../api/index.js";
import { isLabelKey, isLabelValue } from "../../api/labels.js";
import { durationMs } from "../../api/units.js";
import { quote, suggest } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { admitFile } from "./files.js";
import { checkPath } from "./host-names.js";
import { checkLabels } from "./metadata.js";

const ON_HOST: (keyof Component)[] = ["extraArgs", "extraVolumes"];
const IMAGE: (keyof Component)[] = ["imageRepository", "imageTag"];
const COMPONENTS = {
  apiServer: [...ON_HOST, "certSans"],
  controllerManager: ON_HOST,
  scheduler: ON_HOST,
  etcd: ["extraArgs", ...IMAGE],
  dns: IMAGE,
} satisfies Partial<Record<keyof Bootstrap, (keyof Component)[]>>;
const FOR_WORKERS = [
  "kubeletExtraArgs",
  "nodeLabels",
  "taints",
  "files",
  "kubelet",
  "timeouts",
  "ignorePreflightErrors",
];
const TIMEOUTS = [
  "controlPlaneComponentHealthCheck",
  "kubeletHealthCheck",
  "kubernetesAPICall",
  "etcdAPICall",
  "tlsBootstrap",
  "discovery",
  "upgradeManifests",
];
/** A renewal restarts the control plane, and comes at two thirds. The CA lasts ten years. */
const VALIDITY_MS = { least: 2 * 60_000, most: 3_650 * 86_400_000 };

function checkArguments(args: Readonly<Record<string, string>>, field: Field): void {
  for (const [name, value] of Object.entries(args)) {
    if (!/^[a-z0-9][a-z0-9-]*$/.test(name))
      field.at(name).report("a flag's name is lower-case letters, digits and dashes, with none in front");
    if (/\p{Cc}/u.test(value)) field.at(name).report("a flag's value is one line");
  }
}

function checkWord(word: string, what: string, field: Field): void {
  if (!/^[\w*:][\w.:/@*-]{0,252}$/.test(word)) field.report(`${quote(word)} is not ${what}`);
}

function exactly(given: string, known: readonly string[], field: Field): string {
  const found = known.find((word) => word.toLowerCase() === given.toLowerCase());
  if (found === undefined) field.report(`${quote(given)} is not known; ${suggest(given, known)}`);
  return found ?? given;
}

function admitComponent(component: Component, allowed: readonly string[], field: Field): void {
  for (const [name, blank] of Object.entries(Component.create())) {
    if (!allowed.includes(name) && !deepEqual(component[name as keyof Component], blank))
      field.at(name).report("is not for this component; remove it");
  }
  checkArguments(component.extraArgs, field.at("extraArgs"));
  for (const name of ["imageRepository", "imageTag"] as const)
    if (component[name]) checkWord(component[name], "part of an image's name", field.at(name));
  for (const [at, name] of component.certSans.entries())
    checkWord(name, "a name or an address", field.at("certSans", at));
  field.at("extraVolumes").requireDistinct(
    component.extraVolumes.map(({ name }) => name),
    "name",
  );
  for (const [at, volume] of component.extraVolumes.entries()) {
    const item = field.at("extraVolumes", at);
    item.at("name").requireName(volume.name);
    for (const name of ["hostPath", "mountPath"] as const)
      checkPath(volume[name].replace(/(?<=.)\/$/, ""), item.at(name));
    const types = ["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"];
    if (volume.pathType !== "") volume.pathType = exactly(volume.pathType, types, item.at("pathType"));
  }
}

function checkKubeadmSettings(bootstrap: Bootstrap, field: Field): void {
  for (const part of ["kubelet", "kubeProxy"] as const) {
    for (const name of Object.keys(bootstrap[part])) {
      if (name === "apiVersion" || name === "kind") field.at(part, name).report("is set by oakum; remove it");
      else if (!/^[a-z][A-Za-z0-9]*$/.test(name))
        field.at(part, name).report("is not the name of a field, such as maxPods; a flag goes under kubeletExtraArgs");
    }
  }
  for (const [name, duration] of Object.entries(bootstrap.timeouts)) {
    if (!TIMEOUTS.includes(name))
      field.at("timeouts", name).report(`is not one of kubeadm's; ${suggest(name, TIMEOUTS)}`);
    if (durationMs(duration) < 1_000 || durationMs(duration) > 3_600_000)
      field.at("timeouts", name).report("must be between 1s and 1h");
  }
  for (const [at, name] of bootstrap.ignorePreflightErrors.entries())
    checkWord(name, "the name of a check, such as NumCPU", field.at("ignorePreflightErrors", at));
  const validityMs = bootstrap.certificateValidity && durationMs(bootstrap.certificateValidity);
  if (validityMs !== undefined && (validityMs < VALIDITY_MS.least || validityMs > VALIDITY_MS.most))
    field.at("certificateValidity").report("must be between 2m and 3650d");
}

/** Empty and absent are made one value, or writing `bootstrap: {}` would replace machines. */
export function admitBootstrap(
  bootstrap: Bootstrap | undefined,
  isControlPlane: boolean,
  field: Field,
): Bootstrap | undefined {
  if (bootstrap === undefined) return undefined;
  for (const [name, allowed] of Object.entries(COMPONENTS) as [keyof typeof COMPONENTS, string[]][]) {
    if (deepEqual(bootstrap[name], Component.create())) bootstrap[name] = undefined;
    if (bootstrap[name]) admitComponent(bootstrap[name], allowed, field.at(name));
  }
  for (const [name, blank] of isControlPlane ? [] : Object.entries(Bootstrap.create())) {
    if (!FOR_WORKERS.includes(name) && !deepEqual(bootstrap[name as keyof Bootstrap], blank))
      field.at(name).report("is only for the control plane; move it there");
  }
  if (bootstrap.imageRepository) checkWord(bootstrap.imageRepository, "a registry", field.at("imageRepository"));
  for (const name of Object.keys(bootstrap.featureGates))
    checkWord(name, "a feature gate", field.at("featureGates", name));
  checkArguments(bootstrap.kubeletExtraArgs, field.at("kubeletExtraArgs"));
  checkKubeadmSettings(bootstrap, field);
  checkLabels(bootstrap.nodeLabels, field.at("nodeLabels"));
  for (const [at, taint] of bootstrap.taints.entries()) {
    if (!isLabelKey(taint.key) || !isLabelValue(taint.value))
      field.at("taints", at).report("a taint's key and value have the form of a label's");
    taint.effect = exactly(
      taint.effect,
      ["NoSchedule", "PreferNoSchedule", "NoExecute"],
      field.at("taints", at, "effect"),
    );
  }
  for (const [path, file] of Object.entries(bootstrap.files)) admitFile(path, file, field.at("files", path));
  return deepEqual(bootstrap, Bootstrap.create()) ? undefined : bootstrap;
}
