// Works out what a group's record should say: its size, its version, and the template of its machines.

import { type InfrastructureSpec, MachineGroupSpec, type MachineSpec } from "../../../../../libs/api/index.js";
import { rollingLimits } from "../../../../../libs/model/cluster/amounts.js";
import { renderTemplate } from "../../../../../libs/model/rules/group-template.js";
import { fromBlueprint, InvalidConfigurationError } from "../facts/configuration.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import type { GroupVersion } from "../versions/trackers.js";

export type SpecInputs = Readonly<{
  version: GroupVersion;
  infrastructure: InfrastructureSpec;
  /** This is true while an upgrade waits for nodes whose cgroups or containerd suit the new version. */
  waitsForSupportedNodes: boolean;
}>;

/**
 * A group that waits for its upgrade keeps its template, so that it is replaced only once. Its profiles need not wait.
 */
function heldTemplate(stored: MachineSpec | undefined, render: () => MachineSpec): MachineSpec | undefined {
  try {
    return stored && { ...stored, profiles: render().profiles };
  } catch (error) {
    // The class may fit only the version that is still to come.
    if (error instanceof InvalidConfigurationError) return stored;
    throw error;
  }
}

function templateOf({ record }: GroupFacts, inputs: SpecInputs, render: () => MachineSpec): MachineSpec | undefined {
  const { heldBy } = inputs.version;
  if (heldBy === undefined || record === undefined) return render();
  // The nodes may become fit only through a new template. Only kubeadm's settings then wait for the version.
  if (inputs.waitsForSupportedNodes && heldBy !== "deferral") {
    return { ...render(), bootstrap: record.spec.template?.bootstrap };
  }
  return heldTemplate(record.spec.template, render);
}

export function groupSpecOf(facts: Facts, group: GroupFacts, inputs: SpecInputs): MachineGroupSpec {
  const { wanted, record, replicas, settings } = group;
  if (wanted === undefined) return MachineGroupSpec.fromPartial({ ...record?.spec, replicas });
  const { version } = inputs.version;
  const render = (): MachineSpec =>
    fromBlueprint(() => renderTemplate(facts.blueprint, wanted, version, replicas, inputs.infrastructure));
  const { strategy, drainRules } = settings;
  const maxUnavailable = strategy.maxUnavailable ? rollingLimits(strategy, replicas).cappedUnavailable : 0;
  return { replicas, template: templateOf(group, inputs, render), version, maxUnavailable, drainRules };
}
