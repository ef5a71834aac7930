import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { packageFile } from "../../libs/base/package-files.js";
import { eventually } from "../support/eventually.js";
import { realHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { documents, resource } from "../support/manifests.js";
import { HOSTS, mountsOf } from "./compose-file.js";

const UNIT = "container.service";
const ENTRY_SCRIPT = "services/compose/run-host.sh";
/** The capabilities that Docker gives a container by default. */
const DEFAULT_CAPABILITIES =
  "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";

function unitOf(command, { cap_add = [] }) {
  const capabilities = [...DEFAULT_CAPABILITIES.split(" "), ...cap_add].map((name) => `CAP_${name}`);
  return `[Service]
ExecStart=${command.join(" ")}
CapabilityBoundingSet=${capabilities.join(" ")}
KillMode=mixed
# As in the image, the agent finds no systemd.
TemporaryFileSystem=/run/systemd
BindReadOnlyPaths=/run/systemd/container
`;
}

/** Runs each service of the image `host` in a real host, which a second installation boots and then leaves alone. */
export class LabContainers {
  #lab = new Lab();
  #services;
  #folderOf;
  #hosts = {};
  #forwarders = [];
  #booted;

  /** `folderOf` gives the folder on this machine that stands for a volume. */
  constructor(services, folderOf) {
    this.#services = services;
    this.#folderOf = folderOf;
  }

  /**
   * Forwards a new port on the hosts' gateway to a port of the hub, as hosts have no route out. Resolves to its
   * address.
   */
  async #forward(gateway, port) {
    const server = createServer({ noDelay: true }, (inbound) => {
      const outbound = connect({ host: "127.0.0.1", port, noDelay: true });
      for (const socket of [inbound, outbound]) {
        socket.on("error", () => {});
        socket.on("close", () => {
          inbound.destroy();
          outbound.destroy();
        });
      }
      inbound.pipe(outbound).pipe(inbound);
    }).listen(0, gateway);
    this.#forwarders.push(server);
    await once(server, "listening");
    return `${gateway}:${server.address().port}`;
  }

  async #prepare(host) {
    const service = this.#services[host.name];
    const gateway = host.address.replace(/\d+$/, "1");
    const command = await Promise.all(
      service.command.map((word) => (/^node-agent:/.test(word) ? this.#forward(gateway, word.split(":")[1]) : word)),
    );
    await forgetAgent(host);
    await host.put(`/opt/oakum/${ENTRY_SCRIPT}`, readFileSync(packageFile(ENTRY_SCRIPT), "utf8"));
    await host.put(`/etc/systemd/system/${UNIT}`, unitOf(command, service));
    this.#hosts[host.name] = host;
  }

  async #bootHosts() {
    await this.#lab.up();
    const machines = HOSTS.map((name) => resource("Machine", this.#services[name].hostname, { provider: "lab" }));
    await this.#lab.converge(documents(resource("Provider", "lab", { type: "local" }), ...machines), "10m");
    await Promise.all((await realHosts(this.#lab)).map((host) => this.#prepare(host)));
  }

  /** Boots the hosts, unless an earlier call has begun to. */
  boot() {
    this.#booted ??= this.#bootHosts();
    return this.#booted;
  }

  async start(name) {
    await this.boot();
    const host = this.#hosts[name];
    const service = this.#services[name];
    for (const { volume, target } of mountsOf(service).filter(({ readOnly }) => readOnly)) {
      await host.run(["rm", "-rf", target]);
      cpSync(this.#folderOf(volume), await host.outside(target), { recursive: true });
    }
    await host.run(["systemctl", "start", UNIT]);
    await eventually(() => host.run(service.healthcheck.test.slice(1)), 120_000).catch(async () =>
      assert.fail(`${name} is not healthy: ${await host.run(["journalctl", `--unit=${UNIT}`])}`),
    );
  }

  async stop(name, signal = "SIGTERM") {
    const host = this.#hosts[name];
    if (signal !== "SIGTERM") await host.run(["systemctl", "kill", `--signal=${signal}`, UNIT]);
    await host.run(["systemctl", "stop", UNIT]);
    // A container's rules go with its network namespace.
    await host.run(["nft", "flush", "ruleset"]);
    return Number(await host.run(["systemctl", "show", "--value", "--property=ExecMainStatus", UNIT]));
  }

  /**
   * Stops the containers. A new container would start from its image, which is imitated by deleting the agent's own
   * files.
   */
  async down() {
    await Promise.all(
      Object.values(this.#hosts).map(async (host) => {
        await this.stop(host.name);
        await host.run(["rm", "-f", "/etc/oakum-agent/agent.json", "/etc/oakum-agent/firewall.nft"]);
      }),
    );
  }

  run = (name, argv) => this.#hosts[name].try(argv);

  async remove() {
    await this.#booted?.catch(() => undefined);
    for (const server of this.#forwarders) server.close();
    if (!this.#lab.server) return;
    try {
      const machines = await this.#lab.names("machines");
      if (machines.length > 0) await this.#lab.ok(["machine", "remove", ...machines, "--yes", "--wait"]);
    } finally {
      await this.#lab.server.stop();
    }
  }
}
