import { type Kind, kinds } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import type { FleetSource } from "../fleet.js";
import type { RenderedPage } from "../protocol.js";
import { clusterPage } from "./cluster-page.js";
import { type Child, flatten, link, tag } from "./elements.js";
import { eventsAbout, eventsSection } from "./events.js";
import { fleetPage } from "./fleet-page.js";
import { machinePage } from "./machine-page.js";
import { FLEET, type Route } from "./route.js";

/** The page of a resource that does not exist. If it has been deleted, its events say what became of it. */
async function missing(source: FleetSource, route: Route, subjectKinds: readonly Kind[], name: string): Promise<Child> {
  const what = subjectKinds.map((kind) => kind.name.toLowerCase()).join(" or ");
  const sentence = `There is no ${what} named ${quote(name)}. It may have been deleted. `;
  const events = (await eventsAbout(source, subjectKinds, name)) ?? [];
  return [
    tag("h1", "Not found"),
    tag("p.text", sentence, link(FLEET, "Show the fleet")),
    events.length > 0 && eventsSection(route, events),
  ];
}

async function contentOf(source: FleetSource, route: Route): Promise<Child> {
  const machineName = route.get("machine");
  if (machineName !== null) {
    const member = source.fleet.members.find(({ name }) => name === machineName);
    return member
      ? machinePage(source, route, member)
      : missing(source, route, [kinds.machine, kinds.host], machineName);
  }
  const clusterName = route.get("cluster");
  if (clusterName === null) return fleetPage(source, route);
  const cluster = source.fleet.clusterNamed.get(clusterName);
  return cluster ? clusterPage(source, route, cluster) : missing(source, route, [kinds.cluster], clusterName);
}

export async function renderPage(source: FleetSource, route: Route): Promise<RenderedPage> {
  return {
    title: route.get("machine") ?? route.get("cluster") ?? "Fleet",
    content: flatten(await contentOf(source, route)),
  };
}
