// Merges everything that is declared for a host into the state that its agent is sent.

import { isIP } from "node:net";
import {
  Assignment,
  type ClusterInfrastructure,
  type ClusterMembership,
  FirewallState,
  type Host,
  type HostProfile,
  type HostProfileSpec,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { entryOf, hasLabels } from "../../../../libs/api/labels.js";
import type { Reason } from "../../../../libs/api/reasons.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { sortedByName } from "../../../../libs/base/order.js";
import type { SecretLookup } from "../../../../libs/model/kinds/host-profile/area-rules.js";
import { fillInSecrets, mergeDeclared, type OwnedProfile } from "../../../../libs/model/kinds/host-profile/merge.js";
import { describeProfileProblem, type ResolvedProfiles } from "../../../../libs/model/kinds/host-profile/resolve.js";
import { digestOfState } from "../../../../libs/model/kinds/host-profile/state-digest.js";
import { effectiveSpec } from "../../../../libs/model/kubernetes/endpoint.js";
import { nodeAddressOf } from "../../../../libs/model/kubernetes/node-address.js";
import { reaches } from "../../../../libs/model/profile/reach.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import { unsealSecretData } from "../../../../libs/secrets/secret-data.js";
import { usesCluster } from "../../shared/firewall-rules.js";
import { imagesPassword } from "../mirror/paths.js";
import { adaptIngressProfiles, ingressChecksOf } from "./ingresses.js";
import { nodeExclusions } from "./node-exclusions.js";
import type { NodeFacts } from "./node-facts.js";
import { ETCD_RULE, networkProfile } from "./node-network-profile.js";
import { nodeProfile } from "./node-profile.js";
import { fillInModes, isAgentTooOld, whyAgentIsTooOld } from "./old-agents.js";
import { addProxyFiles, proxyEnvironment } from "./proxy.js";
import { addRegistryFiles } from "./registries.js";
import { resolveForHost, type TemplateSources } from "./resolve-profiles.js";

/** Why no state can be made for a host. It becomes the host's Ready condition. */
export type AssignmentRefusal = Readonly<{ reason: Reason; message: string }>;

/** The resources of a project that bear on its hosts, either as stored or as a plan would leave them. */
export type Declarations = TemplateSources &
  Readonly<{
    profiles: readonly Whole<HostProfile>[];
    ingressProfiles: readonly Whole<HostProfile>[];
    infrastructureOf(host: Whole<Host>): Whole<ClusterInfrastructure> | undefined;
    sealedSecret(name: string): Buffer | undefined;
  }>;

/** Returns only single addresses, so that an agent cannot open other hosts' firewalls to a network by reporting one. */
export function addressesOf({ status }: Whole<Host>): string[] {
  return (status.facts?.addresses ?? []).filter((address) => isIP(address) !== 0 && !address.includes("%"));
}

/** Resolves the `fromSelector` of each firewall rule to addresses, by the rule's name. */
function selectedAddresses({ firewall }: HostProfileSpec, declarations: Declarations): Assignment["selectedAddresses"] {
  const selections = Object.entries(firewall?.allow ?? {}).flatMap(([name, { fromSelector }]) => {
    if (fromSelector === undefined) return [];
    const hosts = declarations.hosts().filter(({ metadata }) => hasLabels(metadata.labels, fromSelector.matchLabels));
    return [[name, { items: hosts.flatMap(addressesOf).sort() }] as const];
  });
  return Object.fromEntries(selections);
}

function findSharedHostname(
  profiles: readonly Whole<HostProfile>[],
  declarations: Declarations,
): AssignmentRefusal | undefined {
  const naming = profiles.filter(({ spec }) => spec.hostname || spec.software?.hostname);
  const shared = naming.find((profile) => declarations.hosts().filter((host) => reaches(profile, host)).length > 1);
  if (shared === undefined) return undefined;
  const message = `the profile ${shared.metadata.name} would give several hosts one name; select one by the label oakum/host`;
  return { reason: "ProfileConflict", message };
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

/** What a host's state is made from. */
type HostInputs = Readonly<{
  host: Whole<Host>;
  /** Present if the host belongs to a machine. */
  node: NodeFacts | undefined;
  declarations: Declarations;
  membership: Whole<ClusterMembership> | undefined;
}>;

type AssignmentInputs = HostInputs & Readonly<{ keyring: Keyring }>;

/** A host's merged state before the Secrets of its files are filled in, and what that has been made from. */
export type DeclaredState = Readonly<{
  state: HostProfileSpec;
  node: NodeFacts | undefined;
  resolved: ResolvedProfiles;
  /** The users' profiles, followed by those that oakum derives. */
  declared: readonly OwnedProfile[];
  refusal: AssignmentRefusal | undefined;
}>;

/** Lists the users' profiles for a host, followed by those that oakum derives for its node and its ingresses. */
function allDeclared(
  profiles: readonly OwnedProfile[],
  { host, node, declarations, membership }: HostInputs,
): OwnedProfile[] {
  const declared = [...profiles];
  if (node) {
    // Each derived profile gives way to the profiles before it.
    declared.push(...nodeProfile(node, declared));
    declared.push(...networkProfile(node, declared, membership));
  }
  const ingressProfiles = declarations.ingressProfiles.filter((profile) => reaches(profile, host));
  if (ingressProfiles.length > 0)
    declared.push(...adaptIngressProfiles(ingressProfiles, mergeDeclared(declared).state, host));
  return declared;
}

class SecretUnavailableError extends Error {}

export function secretsOf(project: string, declarations: Declarations, keyring: Keyring): SecretLookup {
  function unseal(name: string, sealed: Buffer): Record<string, string> {
    try {
      return unsealSecretData(keyring, { project, name }, sealed);
    } catch (cause) {
      throw new SecretUnavailableError(messageOf(cause), { cause });
    }
  }
  return (name, entry) => {
    const sealed = declarations.sealedSecret(name);
    const value = sealed && entryOf(unseal(name, sealed), entry);
    if (value === undefined) throw new SecretUnavailableError(`Secret ${name} has no entry ${entry}; add it`);
    return value;
  };
}

function refusalForSecret(error: unknown): AssignmentRefusal {
  return { reason: "SecretUnavailable", message: messageOf(error) };
}

function refusalOf(resolved: ResolvedProfiles, conflicts: readonly string[]): AssignmentRefusal | undefined {
  const [problem] = resolved.problems;
  if (problem) return { reason: "ProfileInvalid", message: describeProfileProblem(problem) };
  const all = [...resolved.conflicts, ...conflicts];
  return all.length > 0 ? { reason: "ProfileConflict", message: `${all.join("; ")}; change one` } : undefined;
}

/** Merges a host's profiles. It throws if a Secret of a template is missing. */
export function declaredStateOf(
  host: Whole<Host>,
  declarations: Declarations,
  membership: Whole<ClusterMembership> | undefined,
  lookUpSecret: SecretLookup,
): DeclaredState {
  const profiles = sortedByName(declarations.profiles.filter((profile) => reaches(profile, host)));
  const node = nodeFactsOf(host, declarations, membership);
  const resolved = resolveForHost(host, profiles, declarations, lookUpSecret);
  const declared = allDeclared(resolved.profiles, { host, node, declarations, membership });
  const { state, conflicts } = mergeDeclared(declared);
  return {
    state,
    node,
    resolved,
    declared,
    refusal: refusalOf(resolved, conflicts) ?? findSharedHostname(profiles, declarations),
  };
}

/**
 * Fills in the parts of a state that need Secrets, and returns the proxy's variables. Throws if a Secret is missing.
 */
function addSecretsAndProxy(
  state: HostProfileSpec,
  { host, node, declarations, keyring }: AssignmentInputs,
): Record<string, string> {
  const { project, name: hostName } = host.metadata;
  const secretValue = secretsOf(project, declarations, keyring);

  fillInSecrets(state, secretValue);
  if (node) addRegistryFiles(state, node, { secretValue, mirrorPassword: () => imagesPassword(keyring, project) });

  const proxy = declarations.project?.proxy;
  let environment: Record<string, string> = {};
  if (proxy) {
    const noProxy = [...proxy.noProxy, ...(node ? nodeExclusions(node) : [])];
    environment = proxyEnvironment({ ...proxy, noProxy }, [hostName, ...addressesOf(host)], secretValue);
  }
  addProxyFiles(state, environment, isAgentTooOld(host.status.facts));
  return environment;
}

/** Returns the addresses that the host's firewall rules refer to. */
function firewallAddresses(
  state: HostProfileSpec,
  { host, node, declarations, membership }: AssignmentInputs,
): Partial<Assignment> {
  const isNode = node?.versions !== undefined && !host.status.facts?.simulated;
  const needed = isNode || usesCluster(state.firewall) ? membership : undefined;
  const members = needed?.spec.members ?? [];
  const selected = selectedAddresses(state, declarations);
  if (isNode && Object.hasOwn(selected, ETCD_RULE)) {
    // etcd's peers come from the list of members, so that loading that list confirms them too.
    const controlPlane = members.filter((member) => member.node?.controlPlane);
    selected[ETCD_RULE] = { items: controlPlane.flatMap(({ addresses }) => addresses) };
  }
  return {
    clusterAddresses: members.flatMap(({ addresses }) => addresses),
    membershipGeneration: needed?.metadata.generation,
    selectedAddresses: selected,
  };
}

/**
 * Returns the part of an assignment that follows from declarations. `planAssignment` adds permits, holds and builds.
 */
export function assignmentFor(
  host: Whole<Host>,
  declarations: Declarations,
  membership: Whole<ClusterMembership> | undefined,
  keyring: Keyring,
): Assignment | AssignmentRefusal {
  let declared: DeclaredState;
  try {
    declared = declaredStateOf(host, declarations, membership, secretsOf(host.metadata.project, declarations, keyring));
  } catch (error) {
    if (error instanceof SecretUnavailableError) return refusalForSecret(error);
    throw error;
  }
  const { state, node, refusal } = declared;
  if (refusal) return refusal;
  const inputs = { host, node, declarations, membership, keyring };

  const needsRuntime = node?.versions !== undefined && !node.infrastructure?.unmanaged.includes("containerRuntime");
  const tooNew = whyAgentIsTooOld(host, state, needsRuntime, node?.infrastructure);
  if (tooNew) return { reason: "AgentTooOld", message: tooNew };
  fillInModes(host, state);

  let environment: Record<string, string>;
  try {
    environment = addSecretsAndProxy(state, inputs);
  } catch (error) {
    return refusalForSecret(error);
  }
  // An old agent would read `state: absent` as a firewall that allows nothing. It removes an undeclared firewall
  // instead.
  if (isAgentTooOld(host.status.facts) && state.firewall?.state === FirewallState.ABSENT) state.firewall = undefined;

  return Assignment.fromPartial({
    state,
    // The id is a keyed hash, so that it cannot be used to test guesses at a Secret.
    stateId: keyring.derive(`host state ${digestOfState(state, environment)}`),
    proxyEnvironment: environment,
    ...firewallAddresses(state, inputs),
    ingressChecks: ingressChecksOf(host, declarations.infrastructureOf(host)),
    disposable: host.metadata.owner !== undefined,
  });
}
