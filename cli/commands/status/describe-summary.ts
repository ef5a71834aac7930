import { groupBy } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";
import { titledSections } from "../../output/terminal.js";
import type { UpcomingExpiry } from "./expiries.js";
import { describeFailures } from "./failures.js";
import type { FleetSummary } from "./summary.js";

const MAX_DIFFERENCES_SHOWN = 3;

const EXPIRING_THINGS: Readonly<Record<UpcomingExpiry["what"], string>> = {
  ca: "the CA",
  identity: "the identity",
  "agent-certificate": "the agent's certificate on",
  "node-certificate": "the certificate",
  hold: "the hold on",
};

/**
 * Expiries of one kind and day share a line, so that a fleet that was enrolled all at once does not fill the screen.
 */
function describeExpiries(expiries: readonly UpcomingExpiry[]): string[] {
  const groups = groupBy(expiries, ({ what, expiresAt, expired, remedy }) => {
    const day = expiresAt.slice(0, 10);
    return [what, day, expired, remedy].join();
  });

  return [...groups.values()].flatMap((alike) => {
    const [first] = alike;
    if (first === undefined) return [];
    const names = listSome(alike.map(({ name }) => name));
    const time = first.expiresAt.replace(/\.\d+/, "");
    return `${EXPIRING_THINGS[first.what]} ${names} ${first.expired ? "ended" : "ends"} at ${time}: ${first.remedy}`;
  });
}

/** Hosts with the same differences and cause share a line. */
function describeDrift(drift: FleetSummary["drift"]): string[] {
  const groups = groupBy(
    drift,
    ({ differences, cause }) => `${listSome(differences, MAX_DIFFERENCES_SHOWN)} (${cause})`,
  );
  return [...groups].map(([description, alike]) => `${listSome(alike.map(({ host }) => host))}: ${description}`);
}

/** Formats the summary as text, leaving out the sections that are empty. */
export function describeSummary(summary: FleetSummary): string[] {
  return titledSections({
    Failing: describeFailures(summary.failing),
    Versions: summary.versions.map(
      ({ version, clusters, groups }) => `${version} on ${listSome([...clusters, ...groups])}`,
    ),
    Behind: summary.behind.map(
      (lag) => `class ${lag.class}, revision ${lag.revision} of ${lag.newest}: ${listSome(lag.clusters)}`,
    ),
    Drift: describeDrift(summary.drift),
    Rollouts: summary.rollouts.map(({ name, target, state }) => `${name} to ${target}: ${state}`),
    Git: summary.gitSources.map(({ name, state }) => `${name}: ${state}`),
    Expiring: describeExpiries(summary.expiring),
  });
}
