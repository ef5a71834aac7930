import { stepsOf } from "../../libs/blueprint/patches.js";
import { Part } from "./documents.js";
import { bootstrapOf, compact, type Fields } from "./sections.js";

/** Stands in for a variable while a patch's path is put through the conversion of settings. */
const PLACEHOLDER = "\u0000variable";

const pointerTo = (steps: readonly string[]): string =>
  steps.map((step) => `/${step.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");

function leavesOf(value: unknown, steps: readonly string[]): [string[], unknown][] {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return [[[...steps], value]];
  return Object.entries(value).flatMap(([key, item]) => (item === undefined ? [] : leavesOf(item, [...steps, key])));
}

/** Builds a template that has only what the operation sets, converts that, and sets what comes out. Returns why not, if it cannot. */
function operationsFor(operation: Part, isControlPlane: boolean): Fields[] | string {
  const [op, path = "", variable] = [
    operation.at("op").text(),
    operation.at("path").text(),
    operation.at("valueFrom.variable").text(),
  ];
  if (operation.at("valueFrom.template").exists) return "it has a Go template; write it again with a CEL expression";
  const prefix = isControlPlane ? "/spec/template/spec/kubeadmConfigSpec/" : "/spec/template/spec/";
  if (op === "remove" || !path.startsWith(prefix)) return `${op} ${path} has no equivalent`;
  const steps = stepsOf(path.slice(prefix.length - 1));
  const value = variable === undefined ? operation.at("value").take() : PLACEHOLDER;
  const template = new Part(
    steps.reduceRight<unknown>((inner, step) => (/^[0-]$/.test(step) ? [inner] : { [step]: inner }), value),
  );
  const bootstrap = bootstrapOf(template, isControlPlane);
  if (bootstrap === undefined || template.untaken().length > 0) return `${path} has no equivalent`;

  const position = /^[0-]$/.test(steps.at(-1) ?? "") ? steps.slice(-1) : [];
  return leavesOf(bootstrap, ["bootstrap"]).map(([place, leaf]) => {
    const [at, set] = Array.isArray(leaf) && position.length > 0 ? [[...place, ...position], leaf[0]] : [place, leaf];
    const source =
      set === PLACEHOLDER
        ? { valueFrom: { variable: variable?.replace(/^builtin\.cluster\.namespace$/, "builtin.cluster.project") } }
        : { value: set };
    return { op: "add", path: pointerTo(at), ...source };
  });
}

function convertDefinition(definition: Part): Fields | string {
  const [selector, places] = [definition.at("selector"), definition.at("selector.matchResources")];
  const kind = selector.at("kind").text() ?? "";
  if (!/^Kubeadm(ControlPlane|Config)Template$/.test(kind))
    return `it changes a ${kind}, and machines come from oakum's own providers`;
  const isControlPlane = kind === "KubeadmControlPlaneTemplate";
  const converted = definition
    .at("jsonPatches")
    .items()
    .map((operation) => operationsFor(operation, isControlPlane));
  const workers = {
    deployments: places.at("machineDeploymentClass.names").value,
    pools: places.at("machinePoolClass.names").value,
  };
  const target = isControlPlane ? { controlPlane: true } : compact(workers);
  return (
    converted.find((result) => typeof result === "string") ??
    (target ? { target, operations: converted.flat() } : "it selects nothing")
  );
}

/** A patch carries over whole or not at all: half of one could name a file that the other half was to make. */
export function patchesOf(patch: Part): Fields[] {
  const name = String(patch.at("name").value);
  const converted = patch.at("definitions").items().map(convertDefinition);
  const problem = patch.at("external").exists
    ? "it calls an extension"
    : patch.at("enabledIf").exists
      ? "its enabledIf is a Go template; write it again in CEL"
      : (converted.find((result) => typeof result === "string") ??
        (JSON.stringify(converted).includes("\\u0000variable") ? "its variable has another form here" : undefined));
  if (problem !== undefined) return patch.leave(`the whole patch ${name}, as ${problem}`) ?? [];
  patch.take();
  return converted.map((fields, at) => ({
    name: converted.length > 1 ? `${name}-${at + 1}` : name,
    description: patch.at("description").value,
    ...(fields as Fields),
  }));
}
