import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { Agent, get } from "node:https";
import { finished } from "node:stream/promises";
import { WaitError } from "../drivers/driver.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";

import type { ApiBalancing, ApiProxy } from "./api-proxy.js";
import { API_NGINX, API_PROXY_FOLDER, apiProxyConfig, apiProxyUnit } from "./api-proxy-configs.js";
import { findNginx, nginxWorkers } from "./nginx.js";
import { OwnUnits } from "./own-units.js";

const ANSWER_WITHIN_MS = 2_000;
/** An API server that refuses anonymous requests does not say whether it is ready, but shows that it is alive. */
const GOOD_ANSWERS: readonly number[] = [200, 401, 403];

/** On this signal, a worker of nginx closes its connections at once. */
function endWorker(pid: string): void {
  try {
    process.kill(Number(pid), "SIGTERM");
  } catch {
    // It had no connection, and has ended by itself.
  }
}

/** Runs an nginx apart from that of the ingresses, so that nothing that happens to an ingress cuts a node off. */
export class RealApiProxy implements ApiProxy {
  readonly #units: OwnUnits;
  /** Every node checks every API server all the time, and a TLS handshake for each check would keep those busy. */
  readonly #connections = new Agent({ keepAlive: true, rejectUnauthorized: false });

  constructor(services: ServiceManager) {
    this.#units = new OwnUnits(services);
  }

  async probe(host: string, port: number): Promise<boolean> {
    const signal = AbortSignal.timeout(ANSWER_WITHIN_MS);
    const request = get({ host, port, path: "/readyz", agent: this.#connections });
    request.on("error", () => undefined);
    try {
      const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
      await finished(response.resume(), { signal });
      return GOOD_ANSWERS.includes(response.statusCode ?? 0);
    } catch {
      request.destroy();
      return false;
    }
  }

  async load(wanted: ApiBalancing, closeOlder: boolean): Promise<void> {
    const nginx = findNginx();
    if (nginx === undefined) throw new WaitError("nginx and its stream module are not both installed yet");

    let workersToEnd: string[] = [];
    await mkdir(API_PROXY_FOLDER, { recursive: true, mode: 0o755 });
    await this.#units.keep(
      API_NGINX,
      apiProxyUnit(nginx.program),
      apiProxyConfig(wanted, nginx.streamModule),
      async () => {
        if (closeOlder) workersToEnd = await nginxWorkers(API_NGINX.pid);
      },
    );
    for (const pid of workersToEnd) endWorker(pid);
  }

  async remove(): Promise<void> {
    if (!existsSync(API_PROXY_FOLDER)) return;
    await this.#units.remove(API_NGINX);
    await rm(API_PROXY_FOLDER, { recursive: true, force: true });
  }
}
