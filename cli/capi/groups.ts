// Converts the settings that a class and a topology can both give for a group.
import { isLabelValue } from "../../libs/api/labels.js";
import { byName, type Carried, carry, compact, type DraftFields } from "./draft.js";
import type { InputNode } from "./input-node.js";
import { whyUnfilled } from "./placeholders.js";

/** Cluster API's and kubectl's own labels and annotations mean nothing here, so they are not taken. */
const FOREIGN_KEY = /(^|\.)(cluster\.x-k8s|kubectl\.kubernetes)\.io\//;
/** The labels that Cluster API copies from a machine to its Node. */
const NODE_LABEL = /^node-role\.kubernetes\.io\/|(^|\.)(node-restriction\.kubernetes|node\.cluster\.x-k8s)\.io\//;

/** Reads a duration, which is `NAME: 300s` in v1beta1 and `NAMESeconds: 300` in v1beta2. */
function duration(part: InputNode, ...names: string[]): Carried | undefined {
  const seconds = part.at(...names.map((name) => `${name}Seconds`));
  return seconds.exists ? carry(seconds, `${seconds.take()}s`) : carry(part.at(...names));
}

/**
 * A health check is carried over as a whole, since one without its limit would replace more machines than was meant.
 */
function healthCheckOf(group: InputNode): Carried | undefined {
  const check = group.at("machineHealthCheck", "healthCheck");
  const conditions = check.at("unhealthyConditions", "checks.unhealthyNodeConditions").items();
  const enable = check.at("enable", "enabled").take();
  if (conditions.length === 0) return carry(check, compact({ enable }));
  const maxUnhealthy = check.at("maxUnhealthy", "remediation.triggerIf.unhealthyLessThanOrEqualTo").take();
  const unhealthyRange = check.at("unhealthyRange", "remediation.triggerIf.unhealthyInRange").take();
  if (maxUnhealthy === undefined && unhealthyRange === undefined) {
    check.addNote("changed", "had no limit, and now has oakum's default maxUnhealthy of half the group");
  }
  return carry(check, {
    enable,
    unhealthyConditions: conditions.map((condition) =>
      carry(condition, {
        type: condition.at("type").take(),
        status: condition.at("status").take(),
        timeout: duration(condition, "timeout")?.value,
      }),
    ),
    maxUnhealthy,
    unhealthyRange,
    startupTimeout: duration(check, "nodeStartupTimeout", "checks.nodeStartupTimeout"),
  });
}

export function strategyOf(group: InputNode): DraftFields | undefined {
  const strategy = group.at("strategy", "rollout.strategy", "rolloutStrategy");
  if ((strategy.at("type").text() ?? "RollingUpdate") !== "RollingUpdate") {
    return strategy.leaveOut("only RollingUpdate has an equivalent");
  }
  return compact({
    maxSurge: carry(strategy.at("rollingUpdate.maxSurge")),
    maxUnavailable: carry(strategy.at("rollingUpdate.maxUnavailable")),
    deletePolicy: carry(group.at("strategy.rollingUpdate.deletePolicy", "deletion.order")),
  });
}

export function timeoutsOf(group: InputNode): DraftFields {
  const timeout = (name: string): Carried | undefined => duration(group, name, `deletion.${name}`);
  return {
    drainTimeout: timeout("nodeDrainTimeout"),
    volumeDetachTimeout: timeout("nodeVolumeDetachTimeout"),
    nodeDeletionTimeout: timeout("nodeDeletionTimeout"),
  };
}

function textsOf(maps: readonly InputNode[], isWanted: (key: string) => boolean): DraftFields {
  const entries = maps.flatMap((map) => map.entries()).filter(([key]) => isWanted(key));
  return byName(entries.map(([key, value]) => [key, carry(value, value.exists ? value.text() : "")]));
}

/** Merges the labels and annotations of several sections. Later sections override earlier ones. */
export function metadataOf(...sections: InputNode[]): DraftFields | undefined {
  const own = (name: string): DraftFields =>
    textsOf(
      sections.map((section) => section.at(name)),
      (key) => !FOREIGN_KEY.test(key),
    );
  return compact({ labels: own("labels"), annotations: own("annotations") });
}

export function nodeLabelsOf(...sections: InputNode[]): DraftFields {
  return textsOf(
    sections.map((section) => section.at("labels")),
    (key) => NODE_LABEL.test(key),
  );
}

function zonesOf(group: InputNode): unknown[] {
  const parts = [...group.at("failureDomains").items(), group.at("failureDomain")];
  return parts.map((part) => {
    const zone = part.text();
    if (!zone) return undefined;
    if (isLabelValue(zone)) return carry(part, zone);
    return part.leaveOut(
      whyUnfilled(zone) ?? "a zone's name has up to 63 letters, digits, dots, dashes and underscores",
    );
  });
}

export function settingsOf(group: InputNode): DraftFields | undefined {
  return compact({
    ...timeoutsOf(group),
    strategy: strategyOf(group),
    healthCheck: healthCheckOf(group),
    zones: zonesOf(group),
    minReady: duration(group, "minReady"),
  });
}
