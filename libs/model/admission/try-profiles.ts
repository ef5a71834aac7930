// Renders a project's profiles for its hosts, so that a template that would fail there is refused before it is stored.
import { setImmediate } from "node:timers/promises";
import type { HostProfile, PeerSelector, ProjectSpec } from "../../api/index.js";
import { kinds, type Whole } from "../../api/kinds.js";
import { entryOf, HOST_LABEL, hasLabels } from "../../api/labels.js";
import { digestOf } from "../../base/digest.js";
import { sortedByName } from "../../base/order.js";
import { loadConditionsFor } from "../kinds/host-profile/conditions.js";
import { isDynamic, type RenderInputs } from "../kinds/host-profile/render-profile.js";
import { hasRelatedEntries, type ProfileProblem, resolveProfiles } from "../kinds/host-profile/resolve.js";
import { orderedEntriesOf } from "../profile/entries.js";
import { hostViewOf, type PeerView, peerViewOf, SAMPLE_ADDRESS } from "../profile/host-view.js";
import { reaches } from "../profile/reach.js";
import { groupTopologiesOf, type ValueLayer, valueLayersOf } from "../profile/values.js";
import { madeUpHost, type ProjectState, type SampleHost, sampleHostsOf } from "./sample-hosts.js";

export type HostProblem = ProfileProblem & Readonly<{ sample: SampleHost | undefined }>;

/** Admission cannot read a stored Secret. */
const SAMPLE_SECRET = "secret";

/** Whether a profile can be valid by itself and still fail on a host. */
export function dependsOnHost(profile: Whole<HostProfile>): boolean {
  return isDynamic(profile.spec) || hasRelatedEntries(profile);
}

/** Hosts with equal keys differ only in their names and addresses, so one of them is tried for all. */
function likenessOf(
  { host }: SampleHost,
  profiles: readonly Whole<HostProfile>[],
  project: ProjectSpec | undefined,
): string {
  const { [HOST_LABEL]: _name, ...labels } = host.metadata.labels;
  const { hostname: _hostname, ...facts } = hostViewOf(host).facts ?? {};
  const ownValues: unknown = entryOf(project?.hostValues ?? {}, host.metadata.name);
  return digestOf([profiles.map(({ metadata }) => metadata.name), labels, facts, ownValues]);
}

function withAddress<View extends PeerView>(view: View): View {
  return view.address === undefined ? { ...view, ...SAMPLE_ADDRESS } : view;
}

function inputsFor(
  { host, isMadeUp }: Pick<SampleHost, "host" | "isMadeUp">,
  samples: readonly SampleHost[],
): RenderInputs {
  // There is always a peer, so that the body of a loop over peers is tried too.
  function peersOf({ matchLabels }: PeerSelector): PeerView[] {
    const selected = samples
      .map((sample) => sample.host)
      .filter(({ metadata }) => hasLabels(metadata.labels, matchLabels));
    const peers = selected.length > 0 ? selected : [madeUpHost(host.metadata.project, "peer", matchLabels, [])];
    return peers.map((peer) => withAddress(peerViewOf(peer)));
  }
  const guessed = isMadeUp ? (["host", "peers", "secrets"] as const) : (["peers", "secrets"] as const);
  return { host: withAddress(hostViewOf(host)), peersOf, lookUpSecret: () => SAMPLE_SECRET, guessed };
}

/** A profile that reaches no host yet may come to reach any, so it is given every value that the project has. */
async function allValuesOf(project: ProjectState, own: Whole<HostProfile>): Promise<ValueLayer[]> {
  const spec = (await project.get(kinds.project, project.name))?.spec;
  const clusters = await project.all(kinds.cluster);
  const holders = [
    ...(await project.all(kinds.hostProfile)).map((profile) => profile.spec),
    ...clusters.flatMap((cluster) => [cluster.spec, ...groupTopologiesOf(cluster)]),
    ...Object.values(spec?.hostValues ?? {}).map((values) => ({ values })),
    own.spec,
    { values: spec?.values ?? {} },
  ];
  return holders.map(({ values }) => ({ owner: project.name, values }));
}

/** Resolves to the first problems of each profile. It finds none in a project whose profiles are all plain. */
export async function tryProfiles(project: ProjectState): Promise<HostProblem[]> {
  const profiles = sortedByName(await project.all(kinds.hostProfile));
  const untried = new Set(profiles.filter(dependsOnHost));
  if (untried.size === 0) return [];
  await loadConditionsFor(profiles.map(({ spec }) => spec));
  const projectSpec = (await project.get(kinds.project, project.name))?.spec;
  const samples = await sampleHostsOf(project);

  const found: HostProblem[] = [];
  const tried = new Set<string>();
  for (const sample of samples) {
    const own = profiles.filter((profile) => reaches(profile, sample.host));
    const hasFailed = own.some(({ metadata }) => found.some(({ profile }) => profile === metadata.name));
    const likeness = own.some(dependsOnHost) ? likenessOf(sample, own, projectSpec) : undefined;
    for (const profile of own) untried.delete(profile);
    if (likeness === undefined || tried.has(likeness) || hasFailed) continue;
    tried.add(likeness);

    const layers = valueLayersOf(sample.host, projectSpec, sample.cluster);
    const { problems } = resolveProfiles(own, layers, inputsFor(sample, samples));
    found.push(...problems.map((problem) => ({ ...problem, sample })));
    await setImmediate();
  }

  const allEntries = profiles.flatMap(({ spec }) => orderedEntriesOf(spec).map(({ id }) => id));
  for (const profile of untried) {
    const host = madeUpHost(project.name, "host", profile.spec.selector?.matchLabels ?? {}, []);
    const inputs = inputsFor({ host, isMadeUp: true }, samples);
    const { problems } = resolveProfiles([profile], await allValuesOf(project, profile), inputs, allEntries);
    found.push(...problems.map((problem) => ({ ...problem, sample: undefined })));
    await setImmediate();
  }
  return found;
}
