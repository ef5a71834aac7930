// What tests observe of a cluster while oakum changes it.
import assert from "node:assert/strict";
import { get } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/eventually.js";

/** The timeout for anything that may need a run of kubeadm, or several. */
export const LONG_MS = 900_000;

/**
 * Calls `attempt` in a loop, as a client would. An attempt is good if it resolves to something truthy. Returns a
 * function that ends the loop, and resolves to the counts, the longest gap between good attempts, and the start of
 * each outage.
 */
export function startClient(attempt, pauseMs = 100) {
  const tally = { good: 0, bad: 0, longestGapMs: 0, outages: [] };
  let isRunning = true;
  let wasGood = true;
  let lastGoodAtMs = performance.now();

  function record(isGood, error) {
    tally.longestGapMs = Math.max(tally.longestGapMs, Math.round(performance.now() - lastGoodAtMs));
    if (isGood) {
      tally.good++;
      lastGoodAtMs = performance.now();
    } else {
      tally.bad++;
      if (wasGood) tally.outages.push(`${new Date().toISOString()} ${error?.cause?.code ?? error ?? "not ready"}`);
    }
    wasGood = isGood;
  }

  async function loop() {
    while (isRunning) {
      await attempt().then(
        (result) => record(Boolean(result)),
        (error) => record(false, error),
      );
      await sleep(pauseMs);
    }
  }

  const looping = loop();
  return async () => {
    isRunning = false;
    await looping;
    return tally;
  };
}

/** Resolves to the certificate that the API server presents, or to false if it is not ready. */
export function apiCertificate(address, withinMs = 30_000) {
  return new Promise((resolve, reject) => {
    const options = { agent: false, rejectUnauthorized: false, signal: AbortSignal.timeout(withinMs) };
    get(`https://${address}:6443/readyz`, options, (response) => {
      resolve(response.statusCode === 200 && response.socket.getPeerX509Certificate());
      response.resume();
    }).on("error", reject);
  });
}

/** Whether the Service `web` answers on a node's port 30080. */
export async function servesPage(address) {
  const options = { headers: { connection: "close" }, signal: AbortSignal.timeout(2_000) };
  return (await fetch(`http://${address}:30080/`, options)).ok;
}

/** Waits until this kubeadm command runs on some host, and resolves to that host. */
export function waitForKubeadm(lab, verb) {
  return eventually(async () => {
    for (const host of await lab.hosts()) {
      if ((await host.try(["pgrep", "--full", `^\\S*kubeadm ${verb}`])).code === 0) return host;
    }
    assert.fail(`kubeadm ${verb} runs nowhere`);
  }, LONG_MS);
}

/** Resolves to the kubeadm commands that the agent has run on a host, each as its first two words. */
export async function kubeadmRuns(host) {
  const journal = await host.sh("journalctl --unit=oakum-kubeadm --output=cat");
  return [...journal.matchAll(/^Starting .*kubeadm (\w+( [a-z]\w*)?)/gm)].map(([, words]) => words);
}

/** Resolves to the ids and names of Kubernetes' processes on each host. A restart of any of them changes the result. */
export const podProcesses = (hosts) =>
  Promise.all(hosts.map((host) => host.sh("pgrep --list-name '^(kube|containerd|etcd|coredns|catatonit)' | sort")));

/** Resolves to what `oakum why` prints about a kind and a name. */
export const why = (lab, ...subject) => lab.stdout(["why", ...subject]);

/** Waits until the cluster is Ready at its latest generation, with nothing to wait for. */
export const waitUntilSettled = (lab, name = "prod") =>
  eventually(async () => {
    const { metadata, status } = await lab.get("cluster", name);
    assert.deepEqual(status.waits, []);
    assert.deepEqual(status.observedGeneration, metadata.generation);
    assert.equal(status.conditions[0].status, "True");
  }, LONG_MS);

/** Returns the PodDisruptionBudget `keep-web`, for the pods of `webManifest`. */
export const budgetManifest = (minAvailable) =>
  JSON.stringify({
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name: "keep-web" },
    spec: { minAvailable, selector: { matchLabels: { app: "web" } } },
  });

/** Resolves to the steps that the planner has started for the cluster `prod`, such as `drain NAME`. */
export async function stepsOf(lab) {
  const { items } = await lab.json(["events", "cluster", "prod"]);
  return items.filter(({ reason }) => reason === "Step").map(({ message }) => message);
}
