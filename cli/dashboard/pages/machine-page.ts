import { describeHold } from "../../../libs/profiles/holds.js";
import { age } from "../../output/columns.js";
import { clusterOf, type FleetSource, type Member } from "../fleet.js";
import { driftSections } from "./drift.js";
import { type Child, facts, link } from "./elements.js";
import { addressesOf } from "./members.js";
import { linkTo, type Route } from "./route.js";
import { heading, labelsAndAnnotations } from "./state.js";
import { waitsSection } from "./waits.js";

export async function machinePage(source: FleetSource, route: Route, member: Member): Promise<Child> {
  const { entry, machine, host } = member;
  const cluster = clusterOf(entry.resource);
  return [
    heading(entry, cluster && [link(linkTo("cluster", cluster), cluster), " / "]),
    await waitsSection(source, route, [entry]),
    facts("Details", [
      ["Provider", machine?.spec.provider],
      ["Container on", machine?.spec.container?.host],
      ["Instance", machine?.status.instanceId],
      ["Zone", machine?.status.zone],
      ["Addresses", addressesOf(member).join(", ")],
      ["Kubernetes", machine?.status.version],
      ["System", [host?.status.facts?.os, host?.status.facts?.architecture].filter(Boolean).join(", ")],
      ["Agent", host?.status.facts?.agentVersion],
      [
        "Profiles",
        Object.keys(host?.status.profiles ?? {})
          .sort()
          .join(", "),
      ],
      ["Hold", host?.status.hold && describeHold(host.status.hold)],
      ["Warnings", host?.status.warnings.join("\n")],
      ["Age", age(entry.resource.metadata.createdAt)],
    ]),
    driftSections(route, [member], source.repairs),
    labelsAndAnnotations(entry.resource),
  ];
}
