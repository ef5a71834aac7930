// Stands in for the kubelet, which would change the kernel that the lab's hosts share with this machine.
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { ApiClient } from "./api-client.js";
import { readSettings } from "./kubelet-settings.js";
import { NodeReporter } from "./node-reporter.js";
import { RUNTIME_SOCKET } from "./places.js";
import { PodKeeper } from "./pod-keeper.js";
import { ensureCredentials, ensureServingCertificate } from "./tls-bootstrap.js";

const PAUSE_MS = 500;

/** Resolves to the first result that is not undefined. An error that repeats is logged once. */
async function repeat(work) {
  for (let last; ; await sleep(PAUSE_MS)) {
    try {
      const result = await work();
      if (result !== undefined) return result;
      last = undefined;
    } catch ({ message }) {
      if (message !== last) console.error(message);
      last = message;
    }
  }
}

async function main() {
  const settings = readSettings(process.argv.slice(2));
  const { flags, config, name } = settings;
  if (!existsSync(flags.kubeconfig) && !existsSync(flags["bootstrap-kubeconfig"]))
    throw new Error("unable to load bootstrap kubeconfig: no such file");
  if (!existsSync(RUNTIME_SOCKET)) throw new Error("validate service connection: the container runtime is down");

  const [cert, key] = (await ensureServingCertificate(name)).map((path) => readFileSync(path));
  https.createServer({ cert, key }, (_, response) => response.writeHead(401).end()).listen(config.port ?? 10250);
  http.createServer((_, response) => response.end("ok")).listen(config.healthzPort ?? 10248, "127.0.0.1");

  const pods = new PodKeeper(settings);
  void repeat(() => pods.converge());
  const api = new ApiClient(await repeat(() => ensureCredentials(flags, name)));
  const node = new NodeReporter(api, settings);
  await Promise.all([() => node.report(), () => pods.watch(api), () => pods.report(node.owner)].map(repeat));
}

main().catch(({ message }) => {
  console.error(`command failed: ${message}`);
  process.exit(1);
});
