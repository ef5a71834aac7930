import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, open, rename, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Instance, type InstanceSpec } from "../../../../libs/api/index.js";
import { type Backend, instanceIdFor, ProviderError } from "../../../../libs/backends/backend.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { readText, replaceFile } from "../../../../libs/base/files.js";
import { packageFile } from "../../../../libs/base/package-files.js";
import { lastLines, searchPath } from "../../../../libs/base/programs.js";
import { Limiter, pollUntil, sleep } from "../../../../libs/base/waiting.js";
import { CODENAMES, localOsProblem } from "../../../../libs/debian/releases.js";
import type { Endpoint } from "../../../../libs/rpc/endpoint.js";
import type { Installation } from "../../../../libs/server/installation/installation.js";
import type { Logger } from "../../../../libs/telemetry/log.js";
import type { ProviderAccess, ProviderDriver } from "../driver.js";
import {
  forgetUnusedNetwork,
  freeAddresses,
  keepOnlyAddresses,
  reserveAddress,
  USABLE_ADDRESSES,
} from "./addresses.js";
import { type BaseImage, ensureBaseImage } from "./base-image.js";
import { enterRootCgroup } from "./cgroups.js";
import { writeHostFiles } from "./host-files.js";
import { gatewayOf, type Lab, type LabHost, type LabNetwork } from "./lab.js";
import { makeNodeVolumes } from "./node-support.js";
import { startRelay } from "./relay.js";
import { obstacleToLocalHosts } from "./requirements.js";
import { localSettings } from "./settings.js";

const KEEPER = packageFile("dist/services/provisioner/providers/local/keeper.js");
/** How long the keeper may take to do what it has been asked. */
const KEEPER_TIMEOUT_MS = 60_000;
const UPKEEP_EVERY_MS = 5_000;

function instanceOf({ machineUid, zone, address, cores, memoryBytes: memory }: LabHost): Instance {
  const id = instanceIdFor("local", machineUid);
  const hardware = { cores, memory };
  return Instance.fromPartial({ id, machineUid, zone, addresses: [address], hardware, providerId: `local://${id}` });
}

/** Real systemd-nspawn hosts on this machine. The lab's folder is named by the installation's id. */
export class LocalDriver implements ProviderDriver {
  readonly downloadsAgent = false;
  /** The first `describe` builds the hosts' Debian root. */
  readonly describeTimeoutMs = 1_800_000;
  readonly #lab: Lab;
  readonly #installation: Installation;
  readonly #findHub: () => Promise<Endpoint>;
  readonly #log: Logger;
  /** Opening the lab, closing it and handing out addresses must not interleave. */
  readonly #labLock = new Limiter(1);
  /** The base images that are ready, by a machine's `os`, which is empty for the default release. */
  readonly #images = new Map<string, BaseImage>();
  #stopRelay: (() => void) | undefined;

  constructor(lab: Lab, installation: Installation, findHub: () => Promise<Endpoint>, log: Logger) {
    this.#lab = lab;
    this.#installation = installation;
    this.#findHub = findHub;
    this.#log = log;
  }

  async open({ owner }: ProviderAccess): Promise<Backend> {
    return {
      describe: async (signal) => {
        await this.#baseImage("", signal);
        return { zones: [], resourceKinds: [] };
      },
      start: (spec, signal) => this.#start(owner, spec, signal),
      stop: (machineUid, signal) => this.#stop(owner, machineUid, signal),
      readConsole: async (machineUid) => {
        const log = this.#lab.hostPath(instanceIdFor("local", machineUid), "console.log");
        return (await readText(log)) ?? "";
      },
      list: async () => {
        const hosts = await this.#lab.hosts();
        return hosts.filter((host) => host.owner === owner).map(instanceOf);
      },
    };
  }

  /** The hosts reach the hub through a relay in this process. */
  hasRemoteHosts(): boolean {
    return false;
  }

  supplyAddress(infrastructureUid: string): Promise<string> {
    return this.#labLock.run(() => reserveAddress(this.#lab, infrastructureUid, localSettings().prefix));
  }

  keepOnlyAddresses(infrastructureUids: () => string[]): Promise<void> {
    return this.#labLock.run(() => keepOnlyAddresses(this.#lab, infrastructureUids()));
  }

  async #start(owner: string, spec: InstanceSpec, signal: AbortSignal): Promise<Instance> {
    const lab = this.#lab;
    const id = instanceIdFor("local", spec.machineUid);
    const image = await this.#baseImage(spec.os, signal);
    const host = await this.#labLock.run(async () => {
      const network = await this.#open(signal);
      return (await lab.host(id)) ?? (await this.#addHost(id, owner, spec, network, image));
    });

    const hasBooted = async (): Promise<boolean> => {
      const failure = await readText(lab.hostPath(id, "failure"));
      if (failure) throw new Error(failure);
      return existsSync(lab.hostPath(id, "booted"));
    };
    if (!(await pollUntil(hasBooted, KEEPER_TIMEOUT_MS, signal)))
      throw await this.#keeperError("the host did not boot");
    return instanceOf(host);
  }

  async #stop(owner: string, machineUid: string, signal: AbortSignal): Promise<void> {
    const lab = this.#lab;
    const id = instanceIdFor("local", machineUid);
    const host = await lab.host(id);
    if (host && host.owner !== owner) return;

    if (existsSync(lab.hostPath(id))) {
      // It is the keeper that removes a host with no host.json, so the lab is opened to make sure that it runs.
      await this.#labLock.run(async () => {
        await rm(lab.hostPath(id, "host.json"), { force: true });
        await this.#open(signal);
      });
      const isGone = (): boolean => !existsSync(lab.hostPath(id));
      if (!(await pollUntil(isGone, KEEPER_TIMEOUT_MS, signal))) throw await this.#keeperError("the host did not go");
    }
    await this.#labLock.run(() => this.#closeIfEmpty(signal));
  }

  /** Brings the hosts back after a reboot of the machine, and the relay after a restart of oakum. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.#labLock.run(async () => {
          const hostIds = await this.#lab.hostIds();
          if (hostIds.length > 0) await this.#open(signal);
          else await this.#closeIfEmpty(signal);
        });
      } catch (error) {
        if (!signal.aborted) this.#log.warn({ error: messageOf(error) }, "cannot run local hosts");
      }
      await sleep(UPKEEP_EVERY_MS, signal);
    }
    await this.#labLock.run(async () => this.#closeRelay());
  }

  async #baseImage(os: string, signal: AbortSignal): Promise<BaseImage> {
    const known = this.#images.get(os);
    if (known && existsSync(known.folder)) return known;

    const unknownOs = localOsProblem(os);
    if (unknownOs) throw new ProviderError("InvalidConfiguration", unknownOs);
    // This throws if the environment's settings are invalid.
    localSettings();
    const obstacle = await obstacleToLocalHosts(this.#lab.folder);
    if (obstacle) throw new Error(obstacle);

    const image = await ensureBaseImage(signal, CODENAMES.get(os));
    this.#images.set(os, image);
    return image;
  }

  /** Makes sure that the keeper, the hosts' network and the relay are running. */
  async #open(signal: AbortSignal): Promise<LabNetwork> {
    const lab = this.#lab;
    signal.throwIfAborted();
    await mkdir(lab.path("hosts"), { recursive: true, mode: 0o700 });
    if (!existsSync(lab.path("wanted"))) await writeFile(lab.path("wanted"), "");

    const hasNoKeeper = async (): Promise<boolean> => !(await lab.hasKeeper());
    const keeperEnded = (await hasNoKeeper()) ? await this.#spawnKeeper() : hasNoKeeper;
    await pollUntil(async () => existsSync(lab.path("up")) || keeperEnded(), KEEPER_TIMEOUT_MS, signal);
    const network = await lab.network();
    if (!existsSync(lab.path("up")) || network === undefined)
      throw await this.#keeperError("the hosts' network did not come up");
    this.#stopRelay ??= await startRelay(gatewayOf(network), this.#findHub);
    return network;
  }

  /** Starts a keeper in its own namespaces, and resolves to a function that says whether it has ended. */
  async #spawnKeeper(): Promise<() => Promise<boolean>> {
    const { prefix = "" } = localSettings();
    await rm(this.#lab.path("up"), { force: true });
    const log = await open(this.#lab.path("keeper.log"), "w", 0o600);
    // The keeper gets the machine's network namespace as descriptor 3, in order to link the lab to it.
    const namespace = await open("/proc/self/ns/net");
    const isolated = ["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
    const keeper = spawn("unshare", [...isolated, process.execPath, KEEPER, this.#lab.folder, prefix], {
      cwd: "/",
      env: { PATH: searchPath() },
      detached: true,
      stdio: ["ignore", log.fd, log.fd, namespace.fd],
    });
    keeper.unref();
    await once(keeper, "spawn").finally(() => Promise.all([log.close(), namespace.close()]));
    // The keeper dies with unshare, which systemd would kill along with everything else in the cgroup of oakum's service.
    await enterRootCgroup(keeper.pid);
    return async () => keeper.exitCode !== null || keeper.signalCode !== null;
  }

  /** Stops the relay and the keeper if the lab has no host left. */
  async #closeIfEmpty(signal: AbortSignal): Promise<void> {
    const lab = this.#lab;
    if (!existsSync(lab.path("hosts")) || (await lab.hostIds()).length > 0) return;
    this.#closeRelay();
    await rm(lab.path("wanted"), { force: true });
    const hasEnded = async (): Promise<boolean> => !(await lab.hasKeeper());
    if (!(await pollUntil(hasEnded, KEEPER_TIMEOUT_MS, signal)))
      throw await this.#keeperError("the hosts' network did not go");
    await forgetUnusedNetwork(lab);
    for (const name of ["drafts", "hosts"] as const) await rm(lab.path(name), { recursive: true, force: true });
  }

  #closeRelay(): void {
    this.#stopRelay?.();
    this.#stopRelay = undefined;
  }

  /** The host's folder appears whole, by a rename, so a crash leaves either no host or a complete one. */
  async #addHost(
    id: string,
    owner: string,
    { machineUid, project, name: hostname, zone, constraints, boot }: InstanceSpec,
    network: LabNetwork,
    image: BaseImage,
  ): Promise<LabHost> {
    const lab = this.#lab;
    const [address] = await freeAddresses(lab, network);
    if (address === undefined) throw new Error(`the local provider is limited to ${USABLE_ADDRESSES} hosts`);
    const { cores = 0, memory: memoryBytes = 0 } = constraints ?? {};
    const { layer } = localSettings();
    const hasLayer = layer !== undefined;
    const host: LabHost = { owner, machineUid, zone, project, hostname, address, cores, memoryBytes, hasLayer };

    const draft = join(lab.path("drafts"), id);
    await rm(lab.path("drafts"), { recursive: true, force: true });
    for (const name of ["upper", "work", "root"]) await mkdir(join(draft, name), { recursive: true });
    await makeNodeVolumes(draft);
    await symlink(image.folder, join(draft, "base"));
    if (hasLayer) await symlink(layer, join(draft, "layer"));
    const ca = this.#installation.trusted;
    await writeHostFiles(join(draft, "upper"), { host, network, image, joinToken: boot?.joinToken ?? "", ca });
    await replaceFile(join(draft, "host.json"), JSON.stringify(host));
    await rename(draft, lab.hostPath(id));
    return host;
  }

  async #keeperError(what: string): Promise<Error> {
    const keeperLog = await readText(this.#lab.path("keeper.log"));
    return new Error(`${what}: ${lastLines(keeperLog ?? "", 3) || "no cause was logged"}`);
  }
}
