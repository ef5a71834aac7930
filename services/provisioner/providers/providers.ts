import type { Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import type { ProviderType } from "../../../libs/api/provider-types.js";
import type { Backend } from "../../../libs/backends/backend.js";
import { quote, suggest } from "../../../libs/base/text.js";
import type { Endpoint } from "../../../libs/rpc/endpoint.js";
import { findEndpoint, findPackageProblem } from "../../../libs/server/peers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../libs/server/secret-entries.js";
import { awsDriver } from "./aws/driver.js";
import type { DriverContext, ProviderAccess, ProviderDriver, RunSimulatedAgent } from "./driver.js";
import { ownerOf } from "./driver.js";
import { externalDriver } from "./external/driver.js";
import { findUnreachableListener } from "./hub-reach.js";
import { libvirtDriver } from "./libvirt/driver.js";
import { localDriver } from "./local/driver.js";
import { lxdDriver } from "./lxd/driver.js";
import { openTofuDriver } from "./opentofu/driver.js";
import { simulatedDriver } from "./simulated/driver.js";
import { staticDriver } from "./static/driver.js";

/** Makes the driver of each type of provider. */
const DRIVERS: Record<ProviderType, (context: DriverContext) => ProviderDriver> = {
  local: localDriver,
  simulated: simulatedDriver,
  static: staticDriver,
  libvirt: libvirtDriver,
  lxd: lxdDriver,
  aws: awsDriver,
  opentofu: openTofuDriver,
  external: externalDriver,
};

/** Leads from a stored Provider to its driver and its backend. */
export class Providers {
  readonly #context: ServiceContext;
  readonly #drivers = new Map<string, ProviderDriver>();

  constructor(context: ServiceContext, runSimulatedAgent: RunSimulatedAgent) {
    this.#context = context;
    const driverContext = { ...context, runSimulatedAgent, findHub: () => this.#findHub() };
    for (const [type, makeDriver] of Object.entries(DRIVERS)) this.#drivers.set(type, makeDriver(driverContext));
  }

  allDrivers(): ProviderDriver[] {
    return [...this.#drivers.values()];
  }

  driverOf({ spec: { type } }: Whole<Provider>): ProviderDriver {
    const driver = this.#drivers.get(type);
    if (driver) return driver;
    throw new Error(`there is no provider type named ${quote(type)}; ${suggest(type, Object.keys(DRIVERS))}`);
  }

  /** Returns the tag on everything that is made for the Provider. */
  ownerOf(provider: Whole<Provider>): string {
    return ownerOf(this.#context.installation.id, provider);
  }

  open(provider: Whole<Provider>): Promise<Backend> {
    return this.driverOf(provider).open(this.#accessOf(provider));
  }

  /** Whether the Provider's backend makes things that no machine's removal takes away, even if none has a resource. */
  needsCleanUp(provider: Whole<Provider>): boolean {
    return this.#drivers.get(provider.spec.type)?.cleanUp !== undefined;
  }

  async cleanUp(provider: Whole<Provider>, signal: AbortSignal): Promise<void> {
    await this.driverOf(provider).cleanUp?.(this.#accessOf(provider), signal);
  }

  /**
   * Resolves to why the Provider's hosts could not reach the hub and to the remedy, if anything is known against it.
   */
  async findHubProblem(provider: Whole<Provider>): Promise<string | undefined> {
    if (!this.driverOf(provider).hasRemoteHosts(provider.spec)) return undefined;
    return findUnreachableListener(await this.#findHub(), provider.spec);
  }

  /** Resolves to why the hub has no agent for an instance to download. At a first boot, nobody would see that fail. */
  async findAgentPackageProblem(provider: Whole<Provider>): Promise<string | undefined> {
    return this.driverOf(provider).downloadsAgent ? findPackageProblem(this.#context.store) : undefined;
  }

  #accessOf(provider: Whole<Provider>): ProviderAccess {
    return {
      provider,
      owner: this.ownerOf(provider),
      readSecret: (key) => readSecretEntry(this.#context, provider.metadata.project, key),
    };
  }

  #findHub(): Promise<Endpoint> {
    return findEndpoint(this.#context.store, "node-agent");
  }
}
