// Finds the address of a cluster's API. It is often not in the Cluster, but in a variable that a patch puts into the
// infrastructure's template, from where kube-vip or a balancer of the old platform would take it.
import { parse } from "yaml";
import { entryOf } from "../../libs/api/labels.js";
import type { ConvertedClass } from "./cluster-class.js";
import { type Carried, carry, compact, type DraftFields } from "./draft.js";
import type { InputNode } from "./input-node.js";

type RawEndpoint = Readonly<{ host?: unknown; port?: unknown }>;
type Lookup = (variable: string) => unknown;

const ENDPOINT_PATH = /^\/spec\/template\/spec\/controlPlaneEndpoint(?:\/(host|port))?$/;

const fieldOf = (value: unknown, name: string): unknown =>
  typeof value === "object" && value !== null ? entryOf(value as DraftFields, name) : undefined;

/** Returns a function that reads a path such as `a.b` from the cluster's values, or else from the class's defaults. */
function lookupIn(values: InputNode, declarations: InputNode): Lookup {
  return (variable) => {
    const [name, ...steps] = variable.split(".");
    const named = (list: InputNode): InputNode | undefined =>
      list.items().findLast((item) => item.at("name").value === name);
    let schema = named(declarations)?.at("schema.openAPIV3Schema");
    let value = named(values)?.at("value").value ?? schema?.at("default").value;
    for (const step of steps) {
      schema = schema?.descend(["properties", step]);
      value = fieldOf(value, step) ?? schema?.at("default").value;
    }
    return value;
  };
}

/**
 * Returns the value that an operation sets. It understands only those Go templates that do nothing but insert
 * variables.
 */
function valueSetBy(operation: InputNode, lookup: Lookup): unknown {
  const variable = operation.at("valueFrom.variable").value;
  const template = operation.at("valueFrom.template").value;
  if (typeof variable === "string") return lookup(variable);
  if (typeof template !== "string") return operation.at("value").value;
  const text = template.replace(/\{\{ *\.([\w.]+) *\}\}/g, (_, name: string) => String(lookup(name) ?? ""));
  try {
    return text.includes("{{") ? undefined : parse(text, { logLevel: "error" });
  } catch {
    return undefined;
  }
}

function endpointFromClass({ document, infrastructure }: ConvertedClass, topology: InputNode): RawEndpoint {
  const spec = document.root.at("spec");
  const lookup = lookupIn(topology.at("variables"), spec.at("variables"));
  let endpoint: RawEndpoint = infrastructure?.at("controlPlaneEndpoint").value ?? {};
  for (const patch of spec.at("patches").items()) {
    const definitions = patch.at("definitions").items();
    for (const operation of definitions.flatMap((definition) => definition.at("jsonPatches").items())) {
      const match = ENDPOINT_PATH.exec(String(operation.at("path").value));
      if (match === null) continue;
      // Whether a conditional patch applies is unknown, and so is the address after it.
      const value = patch.at("enabledIf").exists ? undefined : valueSetBy(operation, lookup);
      endpoint = match[1] ? { ...endpoint, [match[1]]: value } : (value ?? {});
    }
  }
  return endpoint;
}

export function endpointOf(spec: InputNode, clusterClass: ConvertedClass): Carried | undefined {
  const own = spec.at("controlPlaneEndpoint");
  const host = own.at("host").text();
  const inherited = host ? {} : endpointFromClass(clusterClass, spec.at("topology"));
  const port =
    own.at("port").take() || (inherited.host && inherited.port) || spec.at("clusterNetwork.apiServerPort").take();
  const address = host || inherited.host || undefined;
  // DNS names are not case-sensitive, and admission wants them in lower case.
  const normal = typeof address === "string" && /^[\w.-]+$/.test(address) ? address.toLowerCase() : address;
  return carry(own, compact({ address: normal, port: port || undefined }));
}
