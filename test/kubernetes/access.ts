import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { tryRun } from "../../libs/base/programs.js";
import { scratch } from "../support/scratch.js";
import { kubernetesPrograms } from "./binaries.js";
import { WEB_SERVICE_ADDRESS } from "./manifests.js";
import { OLDER } from "./upstreams.js";

/** A cluster as its administrator reaches it: from this machine, at the address in the kubeconfig. */
export class ClusterAccess {
  #folder = scratch();
  #from;
  kubeconfig = join(this.#folder, "kubeconfig");

  /** With `from`, a test host, kubectl runs in that host's network. */
  constructor(kubeconfigText, from = undefined) {
    this.#from = from;
    writeFileSync(this.kubeconfig, kubeconfigText, { mode: 0o600 });
  }

  /** Runs kubectl, and resolves to `{ code, stdout, stderr }`. */
  async try(args, input) {
    const program = join(await kubernetesPrograms(OLDER), "kubectl");
    const options = [`--kubeconfig=${this.kubeconfig}`, `--cache-dir=${this.#folder}`];
    const enter = this.#from ? ["nsenter", `--target=${await this.#from.init()}`, "--net"] : [];
    return tryRun([...enter, program, ...options, ...args], {
      input,
      env: { NO_PROXY: "*", no_proxy: "*" },
      timeoutMs: 600_000,
    });
  }

  /** Runs kubectl, which must succeed, and resolves to its trimmed output. */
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

  /** Resolves to what a command prints in a pod. */
  exec = ({ metadata }, ...argv) =>
    this.kubectl(["exec", `--namespace=${metadata.namespace}`, metadata.name, "--", ...argv]);

  /** Resolves to what a pod gets from `url`, by default from the Service `web`, whose pods answer with their names. */
  fetchFrom = (pod, url = `http://${WEB_SERVICE_ADDRESS}/`) => this.exec(pod, "wget", "-q", "-T", "3", "-O", "-", url);
}
