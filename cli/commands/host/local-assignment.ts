// Builds, from files alone, what a hub would send to this machine.
import { hostname } from "node:os";
import { Assignment, type Host, type HostProfile, type HostProfileSpec } from "../../../libs/api/index.js";
import { type AnyResource, isKind, type Kind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { entryOf, FACT_LABELS, HOST_LABEL } from "../../../libs/api/labels.js";
import { UsageError } from "../../../libs/base/errors.js";
import { sortedByName } from "../../../libs/base/order.js";
import { release } from "../../../libs/base/package-files.js";
import type { Manifest } from "../../../libs/model/admission/manifest-reader.js";
import { readHostManifest } from "../../../libs/model/admission/read-host-manifest.js";
import type { SecretLookup } from "../../../libs/model/kinds/host-profile/area-rules.js";
import { fillInSecrets, mergeDeclared } from "../../../libs/model/kinds/host-profile/merge.js";
import { type ProfileProblem, resolveProfiles } from "../../../libs/model/kinds/host-profile/resolve.js";
import { readSources } from "../../../libs/model/manifest/files.js";
import { InvalidManifestError } from "../../../libs/model/manifest/source.js";
import { hostViewOf } from "../../../libs/model/profile/host-view.js";
import { defaultTrialTimes, longestTrialTimes } from "../../../libs/model/profile/trial-times.js";
import { valueLayersOf } from "../../../libs/model/profile/values.js";
import { readFacts } from "../../../services/node-agent/agent/drivers/facts.js";
import { requireResources } from "../../client/require-resources.js";
import { warn } from "../../output/terminal.js";

function resourcesOf<T extends AnyResource>(kind: Kind<T>, { entries }: Manifest): T[] {
  return entries.flatMap((entry) => (isKind(entry, kind) ? [entry.resource] : []));
}

function projectOf(profiles: readonly Whole<HostProfile>[]): string {
  const [project, other] = new Set(profiles.map(({ metadata }) => metadata.project));
  if (project === undefined) throw new UsageError("the files declare no HostProfile");
  if (other !== undefined) {
    throw new UsageError("the profiles are in several projects, and a host is in one; give those of one project");
  }
  return project;
}

/** Describes this machine with the name and the labels that enrolment would give it. */
async function thisHost(project: string): Promise<Whole<Host>> {
  const facts = await readFacts(release());
  const name = hostname().toLowerCase().replace(/\..*/, "");
  const labels = {
    [HOST_LABEL]: name,
    [FACT_LABELS.osFamily]: facts.osFamily,
    [FACT_LABELS.osId]: facts.osId,
    [FACT_LABELS.architecture]: facts.architecture,
  };
  return kinds.host.complete({ metadata: { project, name, labels }, status: { facts } });
}

function secretsOf(project: string, manifest: Manifest): SecretLookup {
  const secrets = resourcesOf(kinds.secret, manifest).filter(({ metadata }) => metadata.project === project);
  return (name, key) => entryOf(secrets.find(({ metadata }) => metadata.name === name)?.spec.data ?? {}, key) ?? "";
}

function errorAtFields(problems: readonly ProfileProblem[], manifest: Manifest): InvalidManifestError {
  const indexOf = (profile: string): number =>
    manifest.entries.findIndex((entry) => isKind(entry, kinds.hostProfile) && entry.resource.metadata.name === profile);
  return new InvalidManifestError(
    manifest.locate(problems.map((problem) => ({ ...problem, index: indexOf(problem.profile) }))),
  );
}

function warnAboutOtherHosts({ firewall }: HostProfileSpec, profiles: readonly Whole<HostProfile>[]): void {
  const rules = Object.entries(firewall?.allow ?? {}).filter(([, rule]) => rule.fromCluster || rule.fromSelector);
  const lists = profiles.flatMap(({ spec }) => Object.keys(spec.peers));
  const effects = [
    ...rules.map(([name]) => `the rule ${name} lets none of them in`),
    ...lists.map((name) => `peers.${name} is empty`),
  ];
  warn(effects.map((effect) => `with no server no other host is known, so ${effect}`));
}

/** The files' profiles together, whatever their selectors say, are everything that the host should have from oakum. */
export async function readAssignment(paths: readonly string[]): Promise<Assignment> {
  const sources = await readSources(paths);
  const manifest = requireResources(await readHostManifest(sources), sources);
  const profiles = sortedByName(resourcesOf(kinds.hostProfile, manifest));
  const project = projectOf(profiles);
  const host = await thisHost(project);
  const lookUpSecret = secretsOf(project, manifest);

  const projectSpec = resourcesOf(kinds.project, manifest).find(({ metadata }) => metadata.name === project)?.spec;
  const layers = valueLayersOf(host, projectSpec, undefined);
  const resolved = resolveProfiles(profiles, layers, { host: hostViewOf(host), peersOf: () => [], lookUpSecret });
  if (resolved.problems.length > 0) throw errorAtFields(resolved.problems, manifest);

  const { state, conflicts } = mergeDeclared(resolved.profiles);
  const allConflicts = [...resolved.conflicts, ...conflicts];
  if (allConflicts.length > 0) throw new UsageError(`${allConflicts.join("; ")}; change one`);
  fillInSecrets(state, lookUpSecret);
  warnAboutOtherHosts(state, profiles);

  const specs = profiles.map(({ spec }) => spec);
  return Assignment.fromPartial({ state, stateId: "local", ...longestTrialTimes(specs, defaultTrialTimes()) });
}
