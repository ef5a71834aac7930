// Changes to containerd's version under a running cluster.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { KubernetesLab, NEWEST, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import {
  budgetManifest,
  LONG_MS,
  servesPage,
  startClient,
  stepsOf,
  waitUntilSettled,
  why,
} from "../kubernetes/watching.js";
import { eventually } from "../support/eventually.js";
import { profile } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

const IN_PLACE = { strategy: { type: "InPlace" } };

describe("a cluster's container runtime", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [NEWEST] });
  const manifest = (version) => lab.manifest({ version, workers: 1, controlPlane: IN_PLACE, worker: IN_PLACE });
  const runtimes = async () =>
    (await cluster.items("nodes")).map(({ status }) => status.nodeInfo.containerRuntimeVersion);
  let cluster;

  before(async () => {
    await lab.start();
    await lab.converge(manifest(NEWEST), "10m");
    cluster = await lab.access();
    await cluster.apply(webManifest(2, { nodePort: 30080 }));
    await cluster.webPods();
    for (const { address } of await lab.hosts()) await eventually(() => servesPage(address));
  });
  after(() => lab.stop());

  test("an upgrade that the nodes' runtime does not support is refused before any step starts", async (t) => {
    const steps = await stepsOf(lab);
    await lab.applyManifest(manifest("1.35.5"));
    await eventually(
      async () => assert.match(await why(lab, "cluster", "prod"), /needs containerd 1\.7 or later/),
      60_000,
    );
    t.diagnostic(await why(lab, "cluster", "prod"));
    await lab.converge(manifest(NEWEST));
    assert.deepEqual(await stepsOf(lab), steps);
  });

  test("containerRuntime.version moves containerd from 1.6 to 2.1, on one drained node at a time", async (t) => {
    for (const runtime of await runtimes()) assert.match(runtime, /^containerd:\/\/1\.6\./);
    await lab.exposeUpstreams();
    const { version, repository } = await lab.upstreams.newContainerd(lab.gateway);
    const hosts = await lab.hosts();
    const earlierSteps = (await stepsOf(lab)).length;
    const stopClient = startClient(() => servesPage(hosts[1].address));
    t.after(stopClient);
    await cluster.apply(budgetManifest(1));

    const runtime = {
      selector: { matchLabels: { "oakum/cluster": "prod" } },
      repositories: { containerd: repository },
      software: { containerRuntime: { version } },
    };
    await lab.applyManifest(profile(runtime, "runtime"));
    await eventually(async () => {
      for (const each of await runtimes()) assert.match(each, /^containerd:\/\/2\.1\./);
    }, LONG_MS);
    await waitUntilSettled(lab);
    const requests = await stopClient();
    t.diagnostic(`requests during the move: ${JSON.stringify(requests)}`);
    assert.ok(requests.bad < requests.good / 50, JSON.stringify(requests));

    const steps = (await stepsOf(lab)).slice(earlierSteps);
    const order = steps[0] === `drain ${hosts[0].name}` ? hosts : hosts.toReversed();
    assert.deepEqual(
      steps,
      order.flatMap(({ name }) => [`drain ${name}`, `uncordon ${name}`]),
    );
  });

  test("the new runtime pulls through the mirror, and runs new pods on both nodes", async () => {
    for (const host of await lab.hosts()) await host.sh("ctr --namespace=k8s.io images remove example.com/busybox:1");
    await cluster.kubectl(["delete", "deployment", "web", "--cascade=foreground"]);
    await cluster.apply(webManifest(2, { nodePort: 30080 }));
    const [from, to] = await cluster.webPods();
    assert.notEqual(from.spec.nodeName, to.spec.nodeName);
    await eventually(async () => assert.equal(await cluster.fetchFrom(from, "http://web/"), to.metadata.name), 60_000);
  });
});
