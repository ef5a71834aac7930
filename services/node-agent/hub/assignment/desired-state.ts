import { isIP } from "node:net";
import {
  Assignment,
  type ClusterInfrastructure,
  type ClusterMembership,
  FirewallState,
  type Host,
  type HostProfile,
  type HostProfileSpec,
  type Machine,
  type ProjectSpec,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { entryOf, hasLabels } from "../../../../libs/api/labels.js";
import type { Reason } from "../../../../libs/api/reasons.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { sortedByName } from "../../../../libs/base/order.js";
import { effectiveSpec } from "../../../../libs/model/kubernetes/endpoint.js";
import { nodeAddressOf } from "../../../../libs/model/kubernetes/node-address.js";
import { fillInSecrets, mergeDeclared } from "../../../../libs/model/profile/merge.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import { unsealSecretData } from "../../../../libs/secrets/secret-data.js";
import { usesCluster } from "../../shared/firewall-rules.js";
import { imagesPassword } from "../mirror/paths.js";
import { ingressChecksOf, yielding } from "./ingresses.js";
import { nodeExclusions } from "./node-exclusions.js";
import type { NodeFacts } from "./node-facts.js";
import { ETCD_RULE, networkProfile } from "./node-network-profile.js";
import { nodeProfile } from "./node-profile.js";
import { beyondAgent, fillInModes, isAgentTooOld } from "./old-agents.js";
import { addProxyFiles, proxyEnvironment } from "./proxy.js";
import { addRegistryFiles } from "./registries.js";

export type Refusal = Readonly<{ reason: Reason; message: string }>;

/** A project: as it is stored, or as a plan supposes it. */
export type Declarations = Readonly<{
  profiles: readonly Whole<HostProfile>[];
  ingressProfiles: readonly Whole<HostProfile>[];
  project: ProjectSpec | undefined;
  hosts(): readonly Whole<Host>[];
  machineOf(host: Whole<Host>): Whole<Machine> | undefined;
  infrastructureOf(host: Whole<Host>): Whole<ClusterInfrastructure> | undefined;
  sealedSecret(name: string): Buffer | undefined;
}>;

export function reaches({ metadata, spec }: Whole<HostProfile>, host: Whole<Host>): boolean {
  if (host.spec.profiles.includes(metadata.name) || host.spec.machineProfiles.includes(metadata.name)) return true;
  return spec.selector !== undefined && hasLabels(host.metadata.labels, spec.selector.matchLabels);
}

/** Single addresses only, so that no agent can open others' firewalls to a whole network by what it reports. */
export function addressesOf({ status }: Whole<Host>): string[] {
  return (status.facts?.addresses ?? []).filter((address) => isIP(address) !== 0 && !address.includes("%"));
}

function selectedAddresses({ firewall }: HostProfileSpec, declarations: Declarations): Assignment["selectedAddresses"] {
  const selections = Object.entries(firewall?.allow ?? {}).flatMap(([name, { fromSelector }]) => {
    if (fromSelector === undefined) return [];
    const hosts = declarations.hosts().filter(({ metadata }) => hasLabels(metadata.labels, fromSelector.matchLabels));
    return [[name, { items: hosts.flatMap(addressesOf).sort() }] as const];
  });
  return Object.fromEntries(selections);
}

function sharedHostname(profiles: readonly Whole<HostProfile>[], declarations: Declarations): Refusal | undefined {
  const naming = profiles.filter(({ spec }) => spec.hostname || spec.software?.hostname);
  const wide = naming.find((profile) => declarations.hosts().filter((host) => reaches(profile, host)).length > 1);
  const message = `the profile ${wide?.metadata.name} would give several hosts one name; select one by the label oakum/host`;
  return wide && { reason: "ProfileConflict", message };
}

function nodeFactsOf(
  host: Whole<Host>,
  declarations: Declarations,
  membership: Whole<ClusterMembership> | undefined,
): NodeFacts | undefined {
  const machine = declarations.machineOf(host);
  if (machine === undefined) return undefined;
  const infrastructure = effectiveSpec(declarations.infrastructureOf(host));
  const { versions, roles } = machine.spec;
  const address = nodeAddressOf(machine, host, infrastructure, membership) ?? "";
  return { versions, roles, host, address, infrastructure, project: declarations.project };
}

/** A state with no probes keeps the id that it had before there were any. */
function digestOfState(state: HostProfileSpec, environment: Record<string, string>): string {
  const probes = Object.keys(state.probes).length > 0 ? state.probes : undefined;
  return digestOf([{ ...state, probes }, environment]);
}

/** All of an assignment that follows from declarations. Permits, holds and builds are added to it. */
export function assignmentFor(
  host: Whole<Host>,
  declarations: Declarations,
  membership: Whole<ClusterMembership> | undefined,
  key: Keyring,
): Assignment | Refusal {
  const profiles = sortedByName(declarations.profiles.filter((profile) => reaches(profile, host)));
  const declared = profiles.map(({ metadata, spec }) => ({ owner: metadata.name, spec }));
  const node = nodeFactsOf(host, declarations, membership);
  const own = [...declared, ...(node ? nodeProfile(node, declared) : [])];
  if (node) own.push(...networkProfile(node, own, membership));
  const ofIngresses = declarations.ingressProfiles.filter((profile) => reaches(profile, host));
  const { state, conflicts } = mergeDeclared([
    ...own,
    ...(ofIngresses.length > 0 ? yielding(ofIngresses, mergeDeclared(own).state, host) : []),
  ]);
  if (conflicts.length > 0) return { reason: "ProfileConflict", message: `${conflicts.join("; ")}; change one` };
  const refusal = sharedHostname(profiles, declarations);
  if (refusal) return refusal;
  const needsRuntime = node?.versions !== undefined && !node.infrastructure?.unmanaged.includes("containerRuntime");
  const tooNew = beyondAgent(host, state, needsRuntime);
  if (tooNew) return { reason: "AgentTooOld", message: tooNew };
  fillInModes(host, state);

  function secretValue(name: string, entry: string): string {
    const sealed = declarations.sealedSecret(name);
    const value = sealed && entryOf(unsealSecretData(key, { project: host.metadata.project, name }, sealed), entry);
    if (value === undefined) throw new Error(`Secret ${name} has no entry ${entry}; add it`);
    return value;
  }
  try {
    fillInSecrets(state, secretValue);
    const mirrorPassword = (): string => imagesPassword(key, host.metadata.project);
    if (node) addRegistryFiles(state, node, { secretValue, mirrorPassword });
    const given = declarations.project?.proxy;
    const proxy = given && { ...given, noProxy: [...given.noProxy, ...(node ? nodeExclusions(node) : [])] };
    const environment = proxy ? proxyEnvironment(proxy, [host.metadata.name, ...addressesOf(host)], secretValue) : {};
    const isOld = isAgentTooOld(host.status.facts);
    addProxyFiles(state, environment, isOld);
    // It would take this for a firewall that allows nothing, and it removes one that is not declared.
    if (isOld && state.firewall?.state === FirewallState.ABSENT) state.firewall = undefined;
    const isNode = node?.versions !== undefined && !host.status.facts?.simulated;
    const members = isNode || usesCluster(state.firewall) ? membership : undefined;
    const selected = selectedAddresses(state, declarations);
    // From the same list as keepalived's peers, and so confirmed with it.
    if (isNode && Object.hasOwn(selected, ETCD_RULE))
      selected[ETCD_RULE] = {
        items: members?.spec.members.flatMap((each) => (each.node?.controlPlane ? each.addresses : [])) ?? [],
      };
    return Assignment.fromPartial({
      state,
      // Keyed, so that the id cannot be used to test guesses at a Secret.
      stateId: key.derive(`host state ${digestOfState(state, environment)}`),
      proxyEnvironment: environment,
      clusterAddresses: members?.spec.members.flatMap(({ addresses }) => addresses),
      membershipGeneration: members?.metadata.generation,
      selectedAddresses: selected,
      ingressChecks: ingressChecksOf(host, declarations.infrastructureOf(host)),
      disposable: host.metadata.owner !== undefined,
    });
  } catch (error) {
    return { reason: "SecretUnavailable", message: messageOf(error) };
  }
}
