import { HELD } from "../../../libs/api/conditions.js";
import { kinds } from "../../../libs/api/kinds.js";
import { remedyOf } from "../../../libs/api/reasons.js";
import { describeHold } from "../../../libs/model/profile/holds.js";
import { age } from "../../output/columns.js";
import { addressesOf, clusterOf, DRIFT_REPAIRED, type FleetMember, type FleetSource, holdOf } from "../fleet.js";
import { driftSections } from "./drift.js";
import { advice, type Child, facts, link } from "./elements.js";
import { eventsAbout, eventsSection } from "./events.js";
import { holdBadge } from "./members.js";
import { linkTo, type Route } from "./route.js";
import { heading, labelsAndAnnotations } from "./state.js";
import { waitsSection } from "./waits.js";

export async function machinePage(source: FleetSource, route: Route, member: FleetMember): Promise<Child> {
  const { entry, machine, host } = member;
  const cluster = clusterOf(entry.resource);
  const hold = holdOf(member);
  const [waits, events] = await Promise.all([
    waitsSection(source, route, [entry]),
    eventsAbout(source, [kinds.machine, kinds.host], member.name),
  ]);
  // Its own events reach further back than the project's list of repairs, which other hosts can fill.
  const repairs = events?.filter(({ reason }) => reason === DRIFT_REPAIRED) ?? source.repairs;
  const profiles = Object.keys(host?.status.profiles ?? {}).sort();
  const howToRelease = advice("To release it", remedyOf(HELD, { kind: kinds.host.name, name: member.name }));
  return [
    heading(entry, {
      trail: cluster && [link(linkTo({ cluster }), cluster), " / "],
      badges: holdBadge(member),
      summary: machine?.status.version && `Kubernetes ${machine.status.version}`,
    }),
    waits,
    facts("Details", [
      ["Provider", machine?.spec.provider],
      ["Container on", machine?.spec.container?.host],
      ["Instance", machine?.status.instanceId],
      ["Zone", machine?.status.zone],
      ["Addresses", addressesOf(member).join(", ")],
      ["System", [host?.status.facts?.os, host?.status.facts?.architecture].filter(Boolean).join(", ")],
      ["Agent", host?.status.facts?.agentVersion],
      ["Profiles", profiles.join(", ")],
      ["Hold", hold && [describeHold(hold), howToRelease]],
      ["Warnings", host?.status.warnings.join("\n")],
      ["Age", age(entry.resource.metadata.createdAt)],
    ]),
    driftSections(route, { all: [member], matching: [member] }, repairs),
    eventsSection(route, events),
    labelsAndAnnotations(entry.resource),
  ];
}
