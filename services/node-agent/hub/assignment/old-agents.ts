// Hosts may run agents of release 0.1 until they are upgraded. This file keeps from them what they would get wrong.

import type { InfrastructureSpec } from "../../../../libs/api/index.js";
import { type Host, type HostFacts, type HostProfileSpec, Presence, ServiceState } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { isBalancedByNodes } from "../../../../libs/model/kubernetes/endpoint.js";
import { podNetworkOf, VXLAN } from "../../../../libs/model/kubernetes/pod-network.js";
import { orderedEntriesOf } from "../../../../libs/model/profile/entries.js";
import { NEW_FILE_MODE } from "../../../../libs/model/profile/file-mode.js";
import { isGiven } from "../../../../libs/model/rules/files.js";

/** An agent of release 0.1 is recognised by reporting no cgroup version. */
export function isAgentTooOld(facts: HostFacts | undefined): boolean {
  return facts !== undefined && facts.agentVersion !== "" && !facts.simulated && facts.cgroupVersion === 0;
}

/** An old agent cannot leave a file's mode as it is, so it is sent the default mode that it has always used. */
export function fillInModes({ status }: Whole<Host>, state: HostProfileSpec): void {
  if (!isAgentTooOld(status.facts)) return;
  for (const file of Object.values(state.files)) if (file.state !== Presence.ABSENT) file.mode ||= NEW_FILE_MODE;
}

/** Names something in the state that an old agent would ignore, or take for an empty file. */
function findNewerFeature(state: HostProfileSpec): string | undefined {
  const areas = ["directories", "links", "downloads", "commands", "timers", "mounts", "groups", "debconf"] as const;
  const area = areas.find((name) => isGiven(state[name]));
  if (area) return area;

  const newer = orderedEntriesOf(state).find(({ noun, entry }) => {
    if (entry.after.length > 0) return true;
    if ("blocks" in entry)
      return (
        entry.reload.length > 0 || (entry.state !== Presence.ABSENT && entry.content === undefined && !entry.secret)
      );
    if ("sudo" in entry) return entry.uid !== undefined || entry.home !== undefined || entry.system === true;
    return noun === "service" && "state" in entry && entry.state === ServiceState.MASKED;
  });
  return newer && `the fields of ${newer.id}`;
}

/** Names the part of a cluster's network that an old agent would leave out, which would cut its node off. */
function findNewerNetwork(infrastructure: InfrastructureSpec | undefined): string | undefined {
  if (podNetworkOf(infrastructure?.network) === VXLAN) return "podNetwork: vxlan";
  return isBalancedByNodes(infrastructure?.endpoint) ? "endpoint.via: nodes" : undefined;
}

/** Says why the host's agent cannot be given this state, if it cannot. */
export function whyAgentIsTooOld(
  { status }: Whole<Host>,
  state: HostProfileSpec,
  needsRuntime: boolean,
  infrastructure?: InfrastructureSpec,
): string | undefined {
  if (!isAgentTooOld(status.facts)) return undefined;
  const remedy = "set the Project's agentVersion to this release of oakum";

  // An old agent cannot ask kubeadm for the pause image, so it can only keep running a node that it has set up before.
  const isNode = status.software.kubelet !== undefined || status.kubernetes?.joined;
  if (needsRuntime && !isNode) return `its agent is too old to set up a node; ${remedy}`;

  // An old agent would ignore probes, and so let a change spread that they are there to stop.
  if (Object.keys(state.probes).length > 0) return `its agent is too old to run probes; ${remedy}`;

  const feature = findNewerFeature(state) ?? findNewerNetwork(infrastructure);
  if (feature) return `its agent is too old for ${feature}; ${remedy}`;

  // An old agent would see a rule with no source, and open the port to everyone.
  for (const [name, rule] of Object.entries(state.firewall?.allow ?? {})) {
    const hasOtherSource = rule.from.length > 0 || rule.fromCluster || rule.fromSelector;
    if (rule.fromPodInterfaces && !hasOtherSource)
      return `its agent is too old for fromPodInterfaces in the rule ${name}; ${remedy}`;
  }
  return undefined;
}
