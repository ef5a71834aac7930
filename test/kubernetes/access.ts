import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { tryRun } from "../../libs/base/programs.js";
import { scratch } from "../support/basics.js";
import { kubernetesPrograms, VERSIONS } from "./binaries.js";
import { WEB_SERVICE_ADDRESS } from "./manifests.js";
import { NODE } from "./stand-ins/places.js";

const FETCH = `require("http").get(process.argv[1], { timeout: 3000 }, (got) => got.pipe(process.stdout))
  .on("timeout", () => { throw new Error("timed out"); })`;

/** A cluster as its administrator reaches it: from this machine, at the address in the kubeconfig. */
export class ClusterAccess {
  #folder = scratch();
  kubeconfig = join(this.#folder, "kubeconfig");

  /** `findHosts` resolves to the cluster's hosts as they are now. */
  constructor(kubeconfigText, findHosts) {
    writeFileSync(this.kubeconfig, kubeconfigText, { mode: 0o600 });
    this.findHosts = findHosts;
  }

  async try(args, input) {
    const program = join(await kubernetesPrograms(VERSIONS.at(-1)), "kubectl");
    const options = [`--kubeconfig=${this.kubeconfig}`, `--cache-dir=${this.#folder}`];
    return tryRun([program, ...options, ...args], { input, env: { NO_PROXY: "*", no_proxy: "*" }, timeoutMs: 600_000 });
  }

  /** Resolves to what it prints. */
  async kubectl(args, input) {
    const { code, stdout, stderr } = await this.try(args, input);
    assert.equal(code, 0, `kubectl ${args.join(" ")}\n${stdout}${stderr}`);
    return stdout.trim();
  }

  apply = (manifest) => this.kubectl(["apply", "--server-side", "--validate=false", "-f", "-"], manifest);
  items = async (...args) => JSON.parse(await this.kubectl(["get", ...args, "-o", "json"])).items;

  /** Resolves to the pods of `webManifest`, once all are ready. */
  async webPods() {
    await this.kubectl(["rollout", "status", "deployment/web", "--timeout=180s"]);
    return (await this.items("pods", "-l", "app=web")).filter(({ metadata }) => !metadata.deletionTimestamp);
  }

  /** Runs a program of the node in the network of one of its pods. Resolves as `host.try` does. */
  async inPod({ metadata, spec }, argv) {
    const host = (await this.findHosts()).find(({ name }) => name === spec.nodeName);
    const enter = `record=$(grep -l "$0" /run/sandboxes/*/record); exec nsenter --net="/run/netns/$(basename "\${record%/*}")" "$@"`;
    return host.try(["sh", "-ec", enter, metadata.uid, ...argv]);
  }

  /** Resolves to what a pod gets from `url`, which by default is the name of the pod behind the Service `web`. */
  async fetchFrom(pod, url = `http://${WEB_SERVICE_ADDRESS}/`) {
    const { code, stdout, stderr } = await this.inPod(pod, [NODE, "-e", FETCH, url]);
    assert.equal(code, 0, `${url} from ${pod.metadata.name}: ${/^\w*Error.*/m.exec(stderr)?.[0] ?? stderr}`);
    return stdout;
  }
}
