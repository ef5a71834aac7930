import { quote } from "../../../libs/base/text.js";
import type { Frame } from "../browser/protocol.js";
import type { FleetSource } from "../fleet.js";
import { clusterPage } from "./cluster-page.js";
import { type Child, flatten, link, tag } from "./elements.js";
import { fleetPage } from "./fleet-page.js";
import { machinePage } from "./machine-page.js";
import type { Route } from "./route.js";

function missing(what: string, name: string): Child {
  const sentence = `There is no ${what} named ${quote(name)}. It may have been deleted. `;
  return [tag("h1", "Not found"), tag("p.text", sentence, link("#", "Show the fleet"))];
}

async function contentOf(source: FleetSource, route: Route): Promise<Child> {
  const [machineName, clusterName] = [route.get("machine"), route.get("cluster")];
  if (machineName !== null) {
    const member = source.fleet.members.find(({ name }) => name === machineName);
    return member ? machinePage(source, route, member) : missing("machine or host", machineName);
  }
  if (clusterName === null) return fleetPage(source, route);
  const cluster = source.fleet.clusters.find(({ metadata }) => metadata.name === clusterName);
  return cluster ? clusterPage(source, route, cluster) : missing("cluster", clusterName);
}

export async function renderPage(source: FleetSource, route: Route): Promise<Pick<Frame, "title" | "content">> {
  return {
    title: route.get("machine") ?? route.get("cluster") ?? "Fleet",
    content: flatten(await contentOf(source, route)),
  };
}
