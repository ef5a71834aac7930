// What an agent of release 0.1 would get wrong, and so is never sent.
import { type Host, type HostFacts, type HostProfileSpec, Presence } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { NEW_FILE_MODE } from "../../../../libs/model/profile/merge.js";

/** Only such an agent reports no cgroup version. */
export function isAgentTooOld(facts: HostFacts | undefined): boolean {
  return facts !== undefined && facts.agentVersion !== "" && !facts.simulated && facts.cgroupVersion === 0;
}

/** Such an agent cannot keep a file's mode, so it is sent the default that it has always had. */
export function fillInModes({ status }: Whole<Host>, state: HostProfileSpec): void {
  if (!isAgentTooOld(status.facts)) return;
  for (const file of Object.values(state.files)) if (file.state !== Presence.ABSENT) file.mode ||= NEW_FILE_MODE;
}

/** Says why the host's agent cannot be given this state, if it cannot. */
export function beyondAgent(
  { status }: Whole<Host>,
  state: HostProfileSpec,
  needsRuntime: boolean,
): string | undefined {
  if (!isAgentTooOld(status.facts)) return undefined;
  const remedy = "set the Project's agentVersion to this release of oakum";

  // It cannot ask kubeadm for the pause image, so it only runs a node that it has set up before.
  const isNode = status.software.kubelet !== undefined || status.kubernetes?.joined;
  if (needsRuntime && !isNode) return `its agent is too old to set up a node; ${remedy}`;

  // It would ignore them, and let a change spread that they are there to stop.
  if (Object.keys(state.probes).length > 0) return `its agent is too old to run probes; ${remedy}`;

  // It would see a rule with no source, and open the port to everyone.
  const [rule] =
    Object.entries(state.firewall?.allow ?? {}).find(
      ([, { fromPodInterfaces, from, fromCluster, fromSelector }]) =>
        fromPodInterfaces && from.length === 0 && !fromCluster && !fromSelector,
    ) ?? [];
  return rule && `its agent is too old for fromPodInterfaces in the rule ${rule}; ${remedy}`;
}
