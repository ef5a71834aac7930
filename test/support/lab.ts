import assert from "node:assert/strict";
import { join } from "node:path";
import { eventually } from "./eventually.js";
import { example } from "./example-manifest.js";
import { hostScratch, realHosts } from "./hosts.js";
import { documents, profile } from "./manifests.js";
import { Oakum, readyStateOf } from "./oakum.js";

const HOST_TIMEOUT_MS = 60_000;

/** An installation with real hosts in the cluster `shop`, whose profile `web` starts out empty. */
export class Lab extends Oakum {
  constructor() {
    super(join(hostScratch(), "data"));
  }

  /** Starts oakum and boots the hosts. Resolves to them, as `realHosts` does. */
  async start(replicas, env = {}) {
    await this.up([], env);
    const manifest = example.replace("replicas: 3", `replicas: ${replicas}`);
    const [provider, _exampleProfile, ...classAndCluster] = manifest.split("\n---\n");
    await this.converge(documents(provider, profile({}), ...classAndCluster), "10m");
    this.hosts = await realHosts(this);
    return this.hosts;
  }

  async stop() {
    // A test may have left the server stopped, and only the server can remove the hosts.
    if ((await this.run(["status"])).code !== 0) await this.up();
    await this.deleteCluster("shop").finally(() => this.server.stop());
  }

  applyProfile(spec, name) {
    return this.applyManifest(profile(spec, name));
  }

  convergeProfile(spec, name) {
    return this.converge(profile(spec, name), "90s");
  }

  /** Resolves to the Host resource of a real host. */
  getHost({ name }) {
    return this.get("host", name);
  }

  async statusOf(host) {
    return (await this.getHost(host)).status;
  }

  eventsOf({ name }) {
    return this.events("host", name);
  }

  /** Waits until the host's Ready condition, written as `REASON: message`, matches. */
  waitForState(host, pattern, timeoutMs = HOST_TIMEOUT_MS) {
    return eventually(async () => assert.match(readyStateOf(await this.getHost(host)), pattern), timeoutMs);
  }

  /** Like `waitForState`, for a state that only the host with the permit reaches. Resolves to that host. */
  waitForStateOnOneHost(pattern) {
    return eventually(async () => {
      const resources = await this.list("hosts");
      const states = new Map(resources.map((each) => [each.metadata.name, readyStateOf(each)]));
      const host = this.hosts.find(({ name }) => pattern.test(states.get(name) ?? ""));
      assert.ok(host, `no host's state matches ${pattern}:\n${[...states.values()].join("\n")}`);
      return host;
    }, HOST_TIMEOUT_MS);
  }

  waitForWarning(host, pattern) {
    return eventually(async () => {
      const { warnings } = await this.statusOf(host);
      assert.match(warnings.join("\n"), pattern);
    }, HOST_TIMEOUT_MS);
  }
}

/** Stops a host's agent and deletes its state, so that only the agent's program shows that oakum was ever there. */
export function forgetAgent(host) {
  return host.sh("systemctl disable --now oakum-agent; rm -r /var/lib/oakum-agent /etc/oakum-agent/agent.json");
}

/**
 * Runs `oakum host plan` and `oakum host apply` inside a host, through the agent's own command. `plan` and `apply` take
 * a profile's spec or a manifest, must succeed, and resolve to the changes as `ACTION AREA TARGET`.
 */
export function localCommands(host) {
  function run(verb, manifest, ...flags) {
    return host.try(["env", "OAKUM_MIN_READY=0", "oakum", "host", verb, "-f", "-", "-o", "json", ...flags], manifest);
  }

  async function changesOf(verb, spec) {
    const { code, stdout, stderr } = await run(verb, typeof spec === "string" ? spec : profile(spec));
    assert.equal(code, 0, stderr);
    return JSON.parse(stdout).changes.map(({ action, area, target }) => `${action} ${area} ${target}`);
  }
  return { run, plan: (spec) => changesOf("plan", spec), apply: (spec) => changesOf("apply", spec) };
}
