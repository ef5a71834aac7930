// What tests observe of a cluster while oakum changes it.
import assert from "node:assert/strict";
import { get } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/basics.js";

export const LONG_MS = 900_000;

/** Calls `attempt` over and over. The function that results ends that, and resolves to the counts and the outages. */
export function keepTrying(attempt, pauseMs = 100) {
  const tally = { good: 0, bad: 0, longestGapMs: 0, outages: [] };
  let going = true;
  let wasGood = true;
  let lastGoodMs = performance.now();
  const loop = (async () => {
    for (; going; await sleep(pauseMs)) {
      const [isGood, error] = await attempt().then(
        (result) => [result],
        (cause) => [false, cause],
      );
      tally[isGood ? "good" : "bad"]++;
      tally.longestGapMs = Math.max(tally.longestGapMs, Math.round(performance.now() - lastGoodMs));
      if (isGood) lastGoodMs = performance.now();
      else if (wasGood) tally.outages.push(`${new Date().toISOString()} ${error?.cause?.code ?? error ?? "not ready"}`);
      wasGood = isGood;
    }
  })();
  return async () => {
    going = false;
    await loop;
    return tally;
  };
}

/** Resolves to the certificate that the API serves, if it is ready. */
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

/** Resolves to the host on which kubeadm runs that command. */
export function whereKubeadmRuns(lab, verb) {
  return eventually(async () => {
    for (const host of await lab.hosts())
      if ((await host.try(["pgrep", "--full", `^\\S*kubeadm ${verb}`])).code === 0) return host;
    assert.fail(`kubeadm ${verb} runs nowhere`);
  }, LONG_MS);
}

/** The commands that the agent has had kubeadm run on a host, as their first two words. */
export async function kubeadmRuns(host) {
  const journal = await host.sh("journalctl --unit=oakum-kubeadm --output=cat");
  return [...journal.matchAll(/^Starting .*kubeadm (\w+( [a-z]\w*)?)/gm)].map(([, words]) => words);
}

/** Each host's processes of Kubernetes and of its pods, by which a restart of any of them shows. */
export const podRuns = (hosts) =>
  Promise.all(hosts.map((host) => host.sh("pgrep --list-name '^(kube|containerd|etcd|coredns|catatonit)' | sort")));

export const why = async (lab, ...what) => (await lab.ok(["why", ...what])).stdout;
export const isSettled = (lab, name = "prod") =>
  eventually(async () => {
    const { metadata, status } = await lab.json(["get", "cluster", name]);
    assert.deepEqual(
      [status.waits, status.observedGeneration, status.conditions[0].status],
      [[], metadata.generation, "True"],
    );
  }, LONG_MS);

export const budgetManifest = (minAvailable) =>
  JSON.stringify({
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name: "keep-web" },
    spec: { minAvailable, selector: { matchLabels: { app: "web" } } },
  });

/** What the cluster's planner has had done so far, such as `drain NAME`. */
export async function stepsOf(lab) {
  const { items } = await lab.json(["events", "cluster", "prod"]);
  return items.filter(({ reason }) => reason === "Step").map(({ message }) => message);
}
