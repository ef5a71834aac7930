import { groupBy } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";
import { table } from "../../output/terminal.js";
import type { Expiry } from "./expiries.js";
import { describeFailures } from "./failures.js";
import type { Summary } from "./summary.js";

const THINGS: Readonly<Record<Expiry["what"], string>> = {
  ca: "the CA",
  identity: "the identity",
  "agent-certificate": "the agent's certificate on",
  "node-certificate": "the certificate",
  hold: "the hold on",
};

/** Those of one kind and day share a line, so that a fleet that was enrolled together does not fill the screen. */
function expiryLines(expiring: readonly Expiry[]): string[] {
  const alike = groupBy(expiring, (each) => [each.what, each.expiresAt.slice(0, 10), each.expired, each.remedy].join());
  return [...alike.values()].flatMap((some) =>
    some.slice(0, 1).map(({ what, expiresAt, expired, remedy }) => {
      const when = `${expired ? "ended" : "ends"} at ${expiresAt.replace(/\.\d+/, "")}`;
      return `${THINGS[what]} ${listSome(some.map(({ name }) => name))} ${when}: ${remedy}`;
    }),
  );
}

/** Leaves out what has nothing to say. */
export function describeSummary({
  failing,
  versions,
  behind,
  drift,
  rollouts,
  gitSources,
  expiring,
}: Summary): string[] {
  const drifts = groupBy(drift, ({ differences, cause }) => `${listSome(differences, 3)} (${cause})`);
  const sections: Record<string, string[]> = {
    Failing: describeFailures(failing),
    Versions: versions.map(({ version, clusters, groups }) => `${version} on ${listSome([...clusters, ...groups])}`),
    Behind: behind.map(
      (each) => `class ${each.class}, revision ${each.revision} of ${each.newest}: ${listSome(each.clusters)}`,
    ),
    Drift: [...drifts].map(([what, some]) => `${listSome(some.map(({ host }) => host))}: ${what}`),
    Rollouts: rollouts.map(({ name, target, state }) => `${name} to ${target}: ${state}`),
    Git: gitSources.map(({ name, state }) => `${name}: ${state}`),
    Expiring: expiryLines(expiring),
  };
  return table(
    Object.entries(sections).flatMap(([title, lines]) => lines.map((line, at) => [at === 0 ? title : "", line])),
  );
}
