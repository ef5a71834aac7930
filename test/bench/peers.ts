// What `peers` cost when many hosts start at once. The peer of each figure is the same cluster with empty lists.
import { readFileSync } from "node:fs";
import { packageFile } from "../../libs/base/package-files.js";
import { edited } from "../support/edit-text.js";
import { documents, profile } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";

const WEB_HOSTS = Number(process.env.BENCH_MACHINES ?? 300);

/** Gives each web host a file that lists all the web hosts. */
const ALL_TO_ALL = {
  selector: { matchLabels: { "oakum/group": "web" } },
  peers: { all: { matchLabels: { "oakum/group": "web" } } },
  files: { "/etc/all": { template: "{% for peer in peers.all %}{{ peer.address }} {{ peer.name }}\n{% endfor %}" } },
};

async function secondsUntilReady(manifest) {
  const oakum = new Oakum();
  await oakum.up();
  try {
    const startedAtMs = performance.now();
    await oakum.converge(manifest, "30m");
    return (performance.now() - startedAtMs) / 1_000;
  } finally {
    await oakum.server.stop();
  }
}

export async function peersBench() {
  const example = readFileSync(packageFile("examples/web-stack.yaml"), "utf8");
  const simulated = edited(example, "type: local", "type: simulated");
  const balanced = edited(simulated, "replicas: 2", `replicas: ${WEB_HOSTS}`);
  const unlisted = edited(balanced, "oakum/group: web}}", "oakum/group: none}}");

  const peer = `${(await secondsUntilReady(unlisted)).toPrecision(3)} s with no host listed`;
  const shapes = {
    "one balancer lists them": balanced,
    "each also lists all the others": documents(balanced, profile(ALL_TO_ALL, "all-to-all")),
  };
  const results = [];
  for (const [shape, manifest] of Object.entries(shapes)) {
    results.push({ name: `${WEB_HOSTS} hosts: ${shape}`, value: await secondsUntilReady(manifest), unit: "s", peer });
  }
  return results;
}
