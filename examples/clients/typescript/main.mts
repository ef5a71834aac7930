// Applies a cluster, watches it become Ready, resumes the watch, and reads an error's details.
import { connect, isReady, OakumError, parseManifest } from "oakum";
import type { Cluster } from "oakum/messages";

const manifest = (replicas: number): string => `
apiVersion: oakum/v1
kind: Provider
metadata: {name: sim}
spec: {type: simulated}
---
apiVersion: oakum/v1
kind: ClusterClass
metadata: {name: basic}
spec:
  provisioner: plain
  workers:
    deployments: [{name: server, machine: {provider: sim}}]
---
apiVersion: oakum/v1
kind: Cluster
metadata: {name: demo, labels: {example: clients}}
spec:
  class: basic
  workers:
    deployments: [{name: front, class: server, replicas: ${replicas}}]
`;

const oakum = await connect();
const replicasOf = (cluster: Cluster): number | undefined => cluster.spec?.workers?.deployments[0]?.replicas;

/** Applies the manifest with the given number of replicas, and resolves to the cluster's generation. */
async function apply(replicas: number): Promise<number> {
  const { results } = await oakum.system.apply(await parseManifest(manifest(replicas)));
  return results.at(-1)?.generation ?? 0;
}

/** Prints each size that the cluster is given, and resolves to a token once it is Ready at that generation. */
async function watchUntilReady(generation: number, resumeToken = ""): Promise<string> {
  const request = { labelSelector: "example=clients", resumeToken };
  let replicas: number | undefined;
  for await (const changes of oakum.topology.watchClusters(request, { signal: AbortSignal.timeout(120_000) })) {
    for (const cluster of changes.changed) {
      if (replicasOf(cluster) !== replicas) console.log(`wanted: ${replicasOf(cluster)}`);
      replicas = replicasOf(cluster);
      if (!isReady(cluster) || (cluster.metadata?.generation ?? 0) < generation) continue;
      console.log(`ready: ${cluster.status?.readyMachines}`);
      return changes.resumeToken;
    }
  }
  throw new Error("the client was closed");
}

const token = await watchUntilReady(await apply(2));

// No watch is open during these two edits, but a watch that resumes from the token sees both.
await apply(3);
await watchUntilReady(await apply(4), token);

// The class's name is misspelt, so the server refuses this cluster and says which field is wrong.
try {
  await oakum.system.apply({
    resources: [{ kind: { $case: "cluster", value: { metadata: { name: "typo" }, spec: { class: "basik" } } } }],
  });
} catch (error) {
  if (!(error instanceof OakumError)) throw error;
  console.log(`refused: ${error.code} ${error.reason}`);
  for (const { field, description } of error.violations) console.log(`${field}: ${description}`);
}
oakum.close();
