// Refuses an apply that would make a profile fail on a host, and says so at the resource that is most likely at fault.
import { type AnyResource, isKind, type Kind, kinds } from "../../api/kinds.js";
import { groupBy } from "../../base/order.js";
import { describeProfileProblem } from "../kinds/host-profile/resolve.js";
import type { AdmissionWorld } from "../rules/world.js";
import type { ProjectState } from "./sample-hosts.js";
import type { ResourceInAdmission } from "./steps.js";
import { dependsOnHost, type HostProblem, tryProfiles } from "./try-profiles.js";

const KINDS_THAT_REACH_HOSTS: readonly Kind[] = [kinds.project, kinds.cluster, kinds.clusterClass, kinds.machine];

const projectOf = ({ resource: { metadata } }: ResourceInAdmission): string => metadata.project || metadata.name;

function storedState(name: string, world: AdmissionWorld): ProjectState {
  return {
    name,
    get: (kind, resourceName) => world.stored(kind, kind.inProject ? name : "", resourceName),
    all: (kind) => world.allStored(kind, name),
  };
}

function appliedState(name: string, items: readonly ResourceInAdmission[], world: AdmissionWorld): ProjectState {
  return {
    name,
    get: (kind, resourceName) => world.peek(kind, kind.inProject ? name : "", resourceName),
    async all<T extends AnyResource>(kind: Kind<T>): Promise<T[]> {
      const stored = await world.allStored(kind, name);
      const given = items.flatMap((item) => (isKind(item, kind) ? [item.resource] : []));
      return [...stored.filter(({ metadata }) => !world.given(kind, name, metadata.name)), ...given];
    },
  };
}

/** Most applies of a plain profile can harm no other, and they must not pay for reading the whole project. */
async function canAffectHosts(item: ResourceInAdmission, world: AdmissionWorld): Promise<boolean> {
  if (!isKind(item, kinds.hostProfile)) return KINDS_THAT_REACH_HOSTS.includes(item.kind);
  const { metadata } = item.resource;
  const stored = await world.stored(kinds.hostProfile, metadata.project, metadata.name);
  const hadValues = Object.keys(stored?.spec.values ?? {}).length > 0;
  return hadValues || dependsOnHost(item.resource) || Object.keys(item.resource.spec.values).length > 0;
}

function describe(problem: HostProblem): string {
  return `${describeProfileProblem(problem)}${problem.sample ? ` (${problem.sample.where})` : ""}`;
}

function report(problem: HostProblem, items: readonly ResourceInAdmission[]): void {
  const { profile, path, message, sample } = problem;
  const given = (kind: Kind, name: string | undefined): ResourceInAdmission | undefined =>
    items.find((item) => item.kind === kind && item.resource.metadata.name === name);

  const own = given(kinds.hostProfile, profile);
  if (own) {
    own.root.atPath(path).report(sample ? `${message} (${sample.where})` : message);
    return;
  }
  const cause =
    given(kinds.cluster, sample?.cluster?.metadata.name) ??
    items.find(({ kind }) => kind === kinds.project) ??
    items[0];
  cause?.root.at("spec").report(`this would break ${describe(problem)}`);
}

async function checkProject(
  project: string,
  items: readonly ResourceInAdmission[],
  world: AdmissionWorld,
): Promise<void> {
  const causes: ResourceInAdmission[] = [];
  for (const item of items) if (await canAffectHosts(item, world)) causes.push(item);
  if (causes.length === 0) return;

  const problems = await tryProfiles(appliedState(project, items, world));
  if (problems.length === 0) return;
  // A host that has enrolled without a value that it needs must not stand in the way of every other change.
  const known = (await tryProfiles(storedState(project, world))).map(describe);
  for (const problem of problems) {
    if (known.includes(describe(problem))) world.warnings.push(describe(problem));
    else report(problem, causes);
  }
}

export async function checkProfilesOnHosts(all: readonly ResourceInAdmission[], world: AdmissionWorld): Promise<void> {
  for (const [project, items] of groupBy(all, projectOf)) await checkProject(project, items, world);
}
