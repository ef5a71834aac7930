import { join } from "node:path";
import {
  ExternalSettings,
  LibvirtSettings,
  LxdSettings,
  type Provider,
  type SecretKey,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import type { Backend } from "../../../libs/backends/backend.js";
import { LibvirtBackend } from "../../../libs/backends/libvirt/libvirt.js";
import { LxdBackend } from "../../../libs/backends/lxd/lxd.js";
import { Registry } from "../../../libs/base/registry.js";
import { STATIC } from "../../../libs/model/machine/spare-hosts.js";
import type { Endpoint } from "../../../libs/rpc/endpoint.js";
import { findEndpoint, findPackageProblem } from "../../../libs/server/peers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../libs/server/secret-entries.js";
import { type Account, ownerOf, type ProviderDriver } from "./driver.js";
import { ExternalBackend } from "./external/external.js";
import { findObstacle, hasRemoteHosts } from "./hub-reach.js";
import { Lab } from "./local/lab.js";
import { LocalDriver } from "./local/local.js";
import { type RunSimulatedAgent, SimulatedDriver } from "./simulated/simulated.js";
import { StaticBackend } from "./static/static.js";

/** The types of provider, and the way from a stored Provider to its backend. */
export class Providers {
  readonly drivers: Registry<ProviderDriver>;
  readonly #context: ServiceContext;

  constructor(context: ServiceContext, runAgent: RunSimulatedAgent) {
    const { store, installation, peers, dataDir, log } = context;
    const findHub = (): Promise<Endpoint> => findEndpoint(store, "node-agent");
    const real = (open: ProviderDriver["open"]): ProviderDriver => ({ simulated: false, open });
    this.#context = context;
    this.drivers = new Registry<ProviderDriver>("provider type")
      .add("local", new LocalDriver(new Lab(join(dataDir, "local", installation.id)), installation, findHub, log))
      .add("simulated", new SimulatedDriver(join(dataDir, "simulated", installation.id), findHub, runAgent, log))
      .add(
        STATIC,
        real(async ({ provider, owner }) => new StaticBackend(store, provider.metadata.project, owner)),
      )
      .add(
        "libvirt",
        real(
          async ({ provider, owner }) => new LibvirtBackend(provider.spec.libvirt ?? LibvirtSettings.create(), owner),
        ),
      )
      .add(
        "lxd",
        real(async ({ provider: { spec }, owner, secret }) => {
          const settings = spec.lxd ?? LxdSettings.create();
          return new LxdBackend(settings, owner, settings.clientKey && (await secret(settings.clientKey)));
        }),
      )
      .add(
        "external",
        real(async ({ provider: { spec }, owner, secret }) => {
          const external = spec.external ?? ExternalSettings.create();
          const settings = { ...external.settings };
          for (const [name, key] of Object.entries(external.secrets)) settings[name] = await secret(key);
          return new ExternalBackend(external, peers.credentials, { owner, settings });
        }),
      );
  }

  accountOf(provider: Whole<Provider>): Account {
    const secret = (key: SecretKey): Promise<string> => readSecretEntry(this.#context, provider.metadata.project, key);
    return { provider, secret, owner: ownerOf(this.#context.installation.id, provider) };
  }

  /** Resolves to the cause and its remedy, or to undefined if nothing is known to keep its hosts from enrolling. */
  async whyHubIsUnreachable({ spec }: Whole<Provider>): Promise<string | undefined> {
    if (!hasRemoteHosts(spec)) return undefined;
    return findObstacle(await findEndpoint(this.#context.store, "node-agent"), spec);
  }

  /** Guests of libvirt and LXD fetch the agent at their first boot, where nobody would see that fail. */
  async whyGuestsGetNoAgent({ spec }: Whole<Provider>): Promise<string | undefined> {
    return spec.type === "libvirt" || spec.type === "lxd" ? findPackageProblem(this.#context.store) : undefined;
  }

  open(provider: Whole<Provider>): Promise<Backend> {
    return this.drivers.get(provider.spec.type).open(this.accountOf(provider));
  }
}
