import assert from "node:assert/strict";
import { join } from "node:path";
import { eventually, example } from "./basics.js";
import { hostScratch, realHosts } from "./hosts.js";
import { documents, profile } from "./manifests.js";
import { Oakum, readyOf } from "./oakum.js";

/** Real hosts in the cluster `shop`, whose profile `web` starts out empty. */
export class Lab extends Oakum {
  constructor() {
    super(join(hostScratch(), "data"));
  }

  async start(replicas, env = {}) {
    await this.up([], env);
    const [provider, , ...cluster] = example.replace("replicas: 3", `replicas: ${replicas}`).split("\n---\n");
    await this.converge(documents(provider, profile({}), ...cluster), "10m");
    this.hosts = await realHosts(this);
    return this.hosts;
  }

  async stop() {
    if ((await this.run(["status"])).code !== 0) await this.up();
    await this.deleteCluster("shop").finally(() => this.server.stop());
  }

  declare = (spec, name) => this.ok(["apply", "-f", "-"], profile(spec, name));
  settle = (spec, name) => this.converge(profile(spec, name), "90s");
  record = ({ name }) => this.json(["get", "host", name]);
  statusOf = async (host) => (await this.record(host)).status;
  eventsOf = async ({ name }) => (await this.json(["events", "host", name])).items;

  /** Waits until the host's `REASON: message` matches. */
  sees(host, pattern, timeoutMs = 60_000) {
    return eventually(async () => {
      const { reason, message } = readyOf(await this.record(host));
      assert.match(`${reason}: ${message}`, pattern);
    }, timeoutMs);
  }

  /** As `sees`, where only the host that gets the permit will. Resolves to that one. */
  oneSees(pattern) {
    return eventually(
      () => Promise.any(this.hosts.map((host) => this.sees(host, pattern, 0).then(() => host))),
      60_000,
    );
  }

  warns(host, pattern) {
    return eventually(async () => assert.match((await this.statusOf(host)).warnings.join("\n"), pattern), 60_000);
  }
}

/** Makes a host one that oakum has never touched, but for the agent's program. */
export function forgetAgent(host) {
  return host.sh("systemctl disable --now oakum-agent; rm -r /var/lib/oakum-agent /etc/oakum-agent/agent.json");
}

/** `oakum host plan|apply` on a host, through the agent's own command. */
export function localCommands(host) {
  const run = (verb, manifest, ...more) =>
    host.try(["env", "OAKUM_MIN_READY=0", "oakum", "host", verb, "-f", "-", "-o", "json", ...more], manifest);
  const changes = (verb) => async (spec) => {
    const { code, stdout, stderr } = await run(verb, typeof spec === "string" ? spec : profile(spec));
    assert.equal(code, 0, stderr);
    return JSON.parse(stdout).changes.map(({ action, area, target }) => `${action} ${area} ${target}`);
  };
  return { run, plan: changes("plan"), apply: changes("apply") };
}
