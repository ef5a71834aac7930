// The parts of Cluster API's objects that map onto one section of a class or a cluster.
import { deepEqual } from "fast-equals";
import type { Part } from "./documents.js";

export type Fields = Record<string, unknown>;

const isEmpty = (value: unknown): boolean =>
  value === undefined || (typeof value === "object" && Object.keys(value ?? {}).length === 0);

/** Without what is empty, and undefined if that is all of it. */
export function compact(fields: Fields): Fields | undefined {
  const kept = Object.entries(fields).filter(([, value]) => !isEmpty(value));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

const pick = (part: Part, ...names: string[]): Fields =>
  Object.fromEntries(names.map((name) => [name, part.at(name).take()]));

/** `NAME: 300s` in v1beta1, and `NAMESeconds: 300` in v1beta2. */
function duration(part: Part, ...names: string[]): string | undefined {
  const seconds = part.at(...names.map((name) => `${name}Seconds`)).text();
  return seconds === undefined ? part.at(...names).text() : `${seconds}s`;
}

/** A map in v1beta1, and a list of names and values in v1beta2. */
function flags(part: Part): unknown {
  if (!Array.isArray(part.value)) return part.take();
  const args = new Map<string, unknown>();
  for (const item of part.items()) {
    const name = item.at("name").text() ?? "";
    if (args.has(name)) item.leave(`the flag ${name} can be given only once`);
    else args.set(name, item.at("value").take() ?? "");
  }
  return Object.fromEntries(args);
}

function component(part: Part): Fields | undefined {
  return compact({
    extraArgs: flags(part.at("extraArgs")),
    extraVolumes: part.at("extraVolumes").take(),
    certSans: part.at("certSANs").take(),
  });
}

function filesOf(list: Part): Fields {
  const entries = list.items().flatMap((file) => {
    if (file.at("contentFrom").exists || file.at("encoding").exists || file.at("append").value === true) {
      return file.leave("only a file with plain content carries over; declare this one with a Secret of oakum's") ?? [];
    }
    const [owner, group] = file.at("owner").text()?.split(":") ?? [];
    return [
      [
        file.at("path").text(),
        { content: file.at("content").text() ?? "", mode: file.at("permissions").text(), owner, group },
      ],
    ];
  });
  return Object.fromEntries(entries);
}

/** Oakum has one registration for the first node and for those that join. */
function registrationOf(spec: Part, isControlPlane: boolean): Fields {
  const [init, join] = [spec.at("initConfiguration.nodeRegistration"), spec.at("joinConfiguration.nodeRegistration")];
  const read = (part: Part): Fields => {
    if (/^\{\{.*hostname.*\}\}$/.test(String(part.at("name").value)))
      part.at("name").leave("a node has its machine's name");
    return compact({ kubeletExtraArgs: flags(part.at("kubeletExtraArgs")), taints: part.at("taints").take() }) ?? {};
  };
  const [first, later] = [isControlPlane ? read(init) : {}, read(join)];
  if (!isEmpty(first) && !isEmpty(later) && !deepEqual(first, later))
    init.leave("differs from joinConfiguration, which is used for every node");
  return isEmpty(later) ? first : later;
}

/** From a KubeadmConfigSpec. */
export function bootstrapOf(spec: Part, isControlPlane: boolean): Fields | undefined {
  const common = { ...registrationOf(spec, isControlPlane), files: filesOf(spec.at("files")) };
  if (!isControlPlane) return compact(common);
  const cluster = spec.at("clusterConfiguration");
  const etcd = cluster.at("etcd.local");
  return compact({
    ...pick(cluster, "imageRepository", "featureGates"),
    ...Object.fromEntries(
      ["apiServer", "controllerManager", "scheduler"].map((name) => [name, component(cluster.at(name))]),
    ),
    etcd: compact({ ...pick(etcd, "imageRepository", "imageTag"), extraArgs: flags(etcd.at("extraArgs")) }),
    dns: compact(pick(cluster.at("dns"), "imageRepository", "imageTag")),
    ...common,
  });
}

function healthCheckOf(group: Part): Fields | undefined {
  const check = group.at("machineHealthCheck", "healthCheck");
  const conditions = check.at("unhealthyConditions", "checks.unhealthyNodeConditions").items();
  const enable = check.at("enable", "enabled").take();
  if (conditions.length === 0) return compact({ enable });
  return compact({
    enable,
    unhealthyConditions: conditions.map((condition) => ({
      type: condition.at("type").text(),
      status: condition.at("status").text(),
      timeout: duration(condition, "timeout"),
    })),
    maxUnhealthy: check.at("maxUnhealthy", "remediation.triggerIf.unhealthyLessThanOrEqualTo").text(),
    unhealthyRange: check.at("unhealthyRange", "remediation.triggerIf.unhealthyInRange").text(),
    startupTimeout: duration(check, "nodeStartupTimeout", "checks.nodeStartupTimeout"),
  });
}

export function strategyOf(group: Part): Fields | undefined {
  const strategy = group.at("strategy", "rollout.strategy", "rolloutStrategy");
  if (strategy.at("type").exists && strategy.at("type").text() !== "RollingUpdate")
    return strategy.leave("only RollingUpdate has an equivalent");
  const policy = group.at("strategy.rollingUpdate.deletePolicy", "deletion.order").text();
  return compact({
    ...pick(strategy.at("rollingUpdate"), "maxSurge", "maxUnavailable"),
    deletePolicy: policy === "Random" ? undefined : policy,
  });
}

export function timeoutsOf(group: Part): Fields {
  const of = (name: string): string | undefined => duration(group, name, `deletion.${name}`);
  return {
    drainTimeout: of("nodeDrainTimeout"),
    volumeDetachTimeout: of("nodeVolumeDetachTimeout"),
    nodeDeletionTimeout: of("nodeDeletionTimeout"),
  };
}

/** Cluster API's own labels and annotations mean nothing here, so they are listed. */
export function metadataOf(metadata: Part): Fields | undefined {
  const own = (name: string): Fields =>
    Object.fromEntries(
      metadata
        .at(name)
        .entries()
        .flatMap(([key, value]) =>
          /(^|\.)(cluster\.x-k8s|kubectl\.kubernetes)\.io\//.test(key) ? [] : [[key, value.text() ?? ""]],
        ),
    );
  return compact({ labels: own("labels"), annotations: own("annotations") });
}

/** What a class and a topology can both say of a group. */
export function settingsOf(group: Part, metadata: Part): Fields {
  const zones = group.at("failureDomains", "failureDomain");
  return {
    ...timeoutsOf(group),
    metadata: metadataOf(metadata),
    strategy: strategyOf(group),
    healthCheck: healthCheckOf(group),
    zones: zones.exists ? [zones.take()].flat() : undefined,
    minReady: duration(group, "minReady"),
  };
}

export function schemaOf(schema: Part): Fields | undefined {
  const plain = [
    "type",
    "description",
    "example",
    "default",
    "enum",
    "required",
    "minItems",
    "maxItems",
    "uniqueItems",
    "format",
    "minLength",
    "maxLength",
    "pattern",
  ];
  if (!schema.exists) return undefined;
  return {
    ...pick(schema, ...plain, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    properties: compact(
      Object.fromEntries(
        schema
          .at("properties")
          .entries()
          .map(([name, part]) => [name, schemaOf(part)]),
      ),
    ),
    additionalProperties: schemaOf(schema.at("additionalProperties")),
    items: schemaOf(schema.at("items")),
    preserveUnknownFields: schema.at("x-kubernetes-preserve-unknown-fields").take(),
  };
}
