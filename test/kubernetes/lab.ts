// The lab for tests of Kubernetes. docs/development/kubernetes-lab.md says what it is made of.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { namesIn } from "../../libs/base/files.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { Lab as LocalLab } from "../../services/provisioner/providers/local/lab.js";
import { freeNetworks } from "../../services/provisioner/providers/local/network.js";
import { eventually } from "../support/eventually.js";
import { globalSettings, hostScratch, realHosts, withRealHosts } from "../support/hosts.js";
import { forgetAgent } from "../support/lab.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";
import { installProgram } from "../support/tools.js";
import { ClusterAccess } from "./access.js";
import { SECOND_PREFIX, secondInterfaceLayer, twoSubnetsLayer } from "./layer.js";
import { clusterManifest, merged } from "./manifests.js";
import { OLDER, Upstreams } from "./upstreams.js";

export { clusterManifest, POD_NETWORK, WEB_SERVICE_ADDRESS, webManifest } from "./manifests.js";
export { plainCluster, upgradePlainCluster } from "./plain-cluster.js";
export { NEWEST, OLDER, OLDEST } from "./upstreams.js";
export { ClusterAccess };

/** The network of the hosts' second interfaces, for `network.nodes`. This machine has no route to it. */
export const SECOND_NETWORK = `${SECOND_PREFIX}.0/24`;

/** Installs what the lab needs. Resolves to options for `test` or `describe`, which skip it if the lab cannot run. */
export async function withKubernetesLab() {
  const options = await withRealHosts();
  if (options.skip) return options;
  return unless(findProgram("micromamba") ? await installProgram("gpg", "gnupg") : "the lab needs micromamba");
}

/** An installation whose Project has the lab's packages and images, with the `local` Provider `lab`. */
export class KubernetesLab extends Oakum {
  upstreams = new Upstreams();
  #otherInstallations = [];
  #options;
  #exposed;

  /**
   * `versions` lists the versions of Kubernetes for which the lab must have packages and images. `secondInterface` and
   * `twoSubnets` each choose a layer of layer.ts.
   */
  constructor({
    dataDir = join(hostScratch(), "data"),
    versions = [OLDER],
    secondInterface = false,
    twoSubnets = false,
  } = {}) {
    super(dataDir);
    this.#options = { versions, secondInterface, twoSubnets };
  }

  /** Chooses the network, unless the data folder has one from before. It starts nothing. */
  async prepare() {
    const record = `${this.dataDir}.lab.json`;
    if (!existsSync(record)) {
      const [{ prefix }] = await freeNetworks((...argv) => run(argv));
      mkdirSync(join(record, ".."), { recursive: true });
      writeFileSync(record, JSON.stringify({ prefix, settingsBefore: await globalSettings() }));
    }
    Object.assign(this, JSON.parse(readFileSync(record, "utf8")));
    this.env = { OAKUM_LOCAL_NETWORK: `${this.prefix}.0/24` };
    if (this.#options.secondInterface) this.env.OAKUM_LOCAL_LAYER = await secondInterfaceLayer();
    if (this.#options.twoSubnets) this.env.OAKUM_LOCAL_LAYER = await twoSubnetsLayer();
    /** This machine's address, once there is a host. */
    this.gateway = `${this.prefix}.1`;
    this.apiAddress = `${this.prefix}.250`;
    return this;
  }

  up = (args = [], env = {}) => super.up(args, { ...this.env, ...env });

  /**
   * Returns the Project `default`, pointed at the lab's upstreams. With `address`, hosts can reach those without the
   * hub.
   */
  project(spec = {}, address = undefined) {
    return resource("Project", "default", merged({ kubernetes: this.upstreams.sources(address) }, spec));
  }

  provider = () => resource("Provider", "lab", { type: "local" });

  /** Starts the upstreams and oakum, and applies the Project and the Provider. `onOutput` gets the services' log. */
  async start(env = {}, onOutput = undefined) {
    await this.prepare();
    await this.upstreams.start(this.#options.versions);
    await this.up([], env);
    if (onOutput) this.server.follow(onOutput);
    await this.converge(documents(this.project(), this.provider()), "15m");
    return this;
  }

  /**
   * Lets hosts fetch from the upstreams without the hub. Resolves to their sources. The gateway exists only once a
   * host does.
   */
  async exposeUpstreams() {
    this.#exposed ??= this.upstreams.expose(this.gateway);
    await this.#exposed;
    return this.upstreams.sources(this.gateway);
  }

  /** Like `clusterManifest`, with the lab's address for the API. */
  manifest = (options = {}) => clusterManifest({ address: this.apiAddress, ...options });

  /** Resolves to the hosts of the machines that have an address. Pass `-l` and a selector to choose among them. */
  async hosts(...selector) {
    const hosts = (await realHosts(this, ...selector)).filter(({ address }) => address);
    return hosts.map((host) =>
      Object.assign(host, { secondAddress: host.address.replace(this.prefix, SECOND_PREFIX) }),
    );
  }

  /** Resolves to a ClusterAccess with kubeadm's own admin.conf, from any host that has one for this address. */
  async access(address = this.apiAddress) {
    for (const host of await this.hosts()) {
      const { stdout } = await host.try(["cat", "/etc/kubernetes/admin.conf"]);
      if (stdout.includes(`//${address}:`)) return new ClusterAccess(stdout);
    }
    throw new Error(`no host has an admin.conf for ${address}`);
  }

  kubectl = async (args, input) => (await this.access()).kubectl(args, input);

  /** Boots hosts and stops their agents. Resolves to the hosts. */
  async bareHosts(replicas, name = "bare") {
    const classSpec = {
      provisioner: "plain",
      workers: { deployments: [{ name: "host", machine: { provider: "lab" } }] },
    };
    const spec = { class: name, workers: { deployments: [{ name: "host", class: "host", replicas }] } };
    await this.converge(documents(resource("ClusterClass", name, classSpec), resource("Cluster", name, spec)), "10m");
    const hosts = (await this.hosts()).filter((host) => host.name.startsWith(`${name}-host-`));
    await Promise.all(hosts.map(forgetAgent));
    return hosts;
  }

  /**
   * Starts another installation, which has hosts from `bareHosts` enrolled by SSH under their own names, in its static
   * Provider `rack`. Each has the label `rack: lab`.
   */
  async secondInstallation(hosts) {
    await installProgram("ssh", "openssh-client");
    const key = join(scratch(), "key");
    await run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key]);

    const entries = hosts.map(async (host) => {
      await host.install("openssh-server", "curl");
      await host.put("/root/.ssh/authorized_keys", readFileSync(`${key}.pub`, "utf8"));
      const hostKey = await host.sh("systemctl start ssh; cat /etc/ssh/ssh_host_ed25519_key.pub");
      return [host.name, { address: host.address, hostKey, labels: { rack: "lab" } }];
    });
    const settings = {
      ssh: { user: "root", key: { name: "ssh", key: "key" } },
      hosts: Object.fromEntries(await Promise.all(entries)),
    };

    const oakum = await new Oakum().up(["--listen", `${this.gateway}:0`]);
    this.#otherInstallations.push(oakum);
    const secret = resource("Secret", "ssh", { data: { key: readFileSync(key, "utf8") } });
    await this.exposeUpstreams();
    await oakum.converge(
      documents(
        this.project({}, this.gateway),
        secret,
        resource("Provider", "rack", { type: "static", static: settings }),
      ),
    );
    await eventually(async () => {
      const { status } = await oakum.get("provider", "rack");
      assert.equal((await oakum.names("hosts")).length, hosts.length, JSON.stringify(status.unenrolledHosts));
    }, 120_000);
    return oakum;
  }

  async #localLabs() {
    const parent = join(this.dataDir, "local");
    return (await namesIn(parent)).map((installation) => new LocalLab(join(parent, installation)));
  }

  /**
   * Kills a host, as a power cut would. The provider still lists it, but cannot boot it until the returned function
   * is called.
   */
  async cutPower(host) {
    for (const lab of await this.#localLabs()) {
      for (const id of await lab.hostIds()) {
        if ((await lab.host(id))?.hostname !== host.name) continue;
        const base = join(lab.hostPath(id), "base");
        const init = await host.init();
        renameSync(base, `${base}.away`);
        process.kill(init, "SIGKILL");
        return () => {
          renameSync(`${base}.away`, base);
          return host.booted(init);
        };
      }
    }
    throw new Error(`there is no host ${host.name}`);
  }

  /** Resolves to the state of the cluster and the recent logs of its hosts, to explain a failed test. */
  async report() {
    const parts = [];
    for (const oakum of [this, ...this.#otherInstallations]) {
      for (const args of [["status"], ["why", "cluster", "prod"], ["events", "cluster", "prod"]]) {
        parts.push((await oakum.run(args)).stdout);
      }
    }

    const diagnostics = `journalctl --unit=oakum-kubeadm --lines=20 --output=short-iso
      tail /var/lib/oakum-agent/kubernetes/kubeadm.log
      journalctl --unit=oakum-agent --output=cat | grep -v '"level":"info"' | tail
      kubectl --kubeconfig=/etc/kubernetes/admin.conf --request-timeout=5s get nodes,pods -A -o wide
      kubectl --kubeconfig=/etc/kubernetes/admin.conf --request-timeout=5s get events -A --field-selector=type=Warning | tail`;
    for (const host of await this.hosts()) {
      parts.push(`On ${host.name}:`, (await host.try(["sh", "-c", diagnostics])).stdout);
    }
    return parts.join("\n");
  }

  /** Stops oakum and the upstreams, and leaves the hosts running. */
  async stopServices() {
    for (const { server } of [...this.#otherInstallations, this]) await server?.stop();
    await this.upstreams.stop();
  }

  /**
   * Ends every host at once, whatever its cluster is in the middle of. Fails if the machine's settings have changed.
   */
  async stop() {
    await this.stopServices();
    for (const lab of await this.#localLabs()) {
      rmSync(lab.path("wanted"), { force: true });
      await eventually(async () => assert.ok(!(await lab.hasKeeper()), "the hosts do not end"), 120_000);
    }
    if (this.settingsBefore) assert.equal(await globalSettings(), this.settingsBefore);
  }
}
