import { keyOf, kinds, referenceTo } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { Controller } from "../../libs/controller/controller.js";
import { byCluster } from "../../libs/controller/indexes.js";
import type { Term } from "../../libs/controller/leadership.js";
import { keepBudget, memberOf } from "../../libs/disruption/budgets.js";

/** Grants the permits of each cluster's hosts. */
export function budgetController(term: Term): Controller {
  const { cache, log } = term;
  const hostsOf = cache.index(kinds.host, byCluster);

  async function reconcile(key: string): Promise<undefined> {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined || cluster.metadata.deletingSince) return;
    const { project, name } = cluster.metadata;
    const limit = `Cluster ${name}`;
    const metadata = { project, name, labels: { [CLUSTER_LABEL]: name }, owner: referenceTo(kinds.cluster, cluster) };
    const members = hostsOf(key).map((host) => memberOf(host, [limit]));
    await keepBudget(term, metadata, members, new Map([[limit, cluster.spec.disruption?.maxUnavailable ?? 1]]));
  }

  const controller = new Controller({ name: "budget", log, reconcile });
  cache.onChange(kinds.cluster, ({ metadata }) => controller.wake(keyOf(metadata)));
  cache.onChange(kinds.host, (host) => {
    for (const key of byCluster(host)) controller.wake(key);
  });
  return controller;
}
