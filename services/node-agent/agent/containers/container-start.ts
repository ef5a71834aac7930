// Starts one container on this host, with the settings and the network that the provisioner gives it.
import {
  ContainerConfig,
  InstanceInfo,
  type ProvisionerServiceService,
  type Status,
} from "../../../../libs/api/index.js";
import { durationMs } from "../../../../libs/api/units.js";
import { bootFor } from "../../../../libs/backends/boot.js";
import { withoutPrefix } from "../../../../libs/base/networks.js";
import type { Limiter } from "../../../../libs/base/waiting.js";
import type { Stub } from "../../../../libs/rpc/client.js";
import type { Endpoint } from "../../../../libs/rpc/endpoint.js";
import type { HubProbe } from "../drivers/host/hub-probe.js";
import type { ContainerHost } from "./container-host.js";
import type { ContainerRuntime } from "./runtime.js";

/** The means by which this host's agent calls the provisioner through the hub. */
export type HubCalls = Readonly<{
  api: Stub<typeof ProvisionerServiceService>;
  /** The name of the host, and of its machine. */
  host: string;
  ca: string;
  endpoint: Endpoint;
  probeHub: HubProbe;
}>;

export type StartParts = HubCalls &
  Readonly<{
    machine: ContainerHost;
    runtime: ContainerRuntime;
    /** Lets only one start at a time change the host's network. */
    networkTurns: Limiter;
  }>;

/** Returns the single result of a batch call that had one item, and throws that item's error if it has one. */
export function only<T extends { error?: Status | undefined }>({ results }: Readonly<{ results: T[] }>): T {
  const [result] = results;
  if (result === undefined || results.length > 1)
    throw new Error(`the provisioner gave ${results.length} results for one item`);
  if (result.error) throw new Error(result.error.message);
  return result;
}

/** Reports the host's network, and builds the bridges that the provisioner then plans for the container. */
async function ensureBridges(name: string, parts: StartParts, signal: AbortSignal): Promise<void> {
  const { api, host, probeHub, machine } = parts;
  const reportNetwork = async (): Promise<unknown> =>
    api.setHostNetwork({ project: "", machine: host, interfaces: await machine.observeNetwork() }, signal);

  await reportNetwork();
  const { bridges, delay } = only(await api.planContainerBridges({ project: "", machines: [name] }, signal));
  for (const bridge of bridges) await machine.buildBridge(bridge, durationMs(delay), probeHub);
  if (bridges.length > 0) await reportNetwork();
}

/** Starts the container of the machine `name`. Every step is safe to repeat. */
export async function startContainer(
  name: string,
  nonce: string,
  parts: StartParts,
  signal: AbortSignal,
): Promise<InstanceInfo> {
  const { api, ca, endpoint, runtime, networkTurns } = parts;
  const request = { project: "", machines: [name] };
  const { spec } = only(await api.getProvisioningInfo(request, signal));
  if (spec?.boot === undefined) throw new Error("it has an instance already");

  await networkTurns.run(() => ensureBridges(name, parts, signal));
  const { interfaces } = only(await api.prepareContainerInterfaces(request, signal));
  const { profiles } = only(await api.getContainerProfiles(request, signal));
  for (const profile of profiles) await runtime.resources?.ensure(profile, [], signal);

  // The hub's address that works for the host is the most likely to work for its containers.
  const enrolment = { joinToken: spec.boot.joinToken, hub: endpoint.address, publicHub: endpoint.publicAddress ?? "" };
  const config = ContainerConfig.fromPartial(await api.getContainerConfig({ project: "" }, signal));
  const boot = bootFor({ ...enrolment, ca, config, hostname: name });
  const instance = await runtime.start({ ...spec, boot }, signal, interfaces);

  const addresses = interfaces.flatMap((link) => link.addresses.map(withoutPrefix));
  return InstanceInfo.fromPartial({
    machine: name,
    nonce,
    instance: { ...instance, addresses },
    profiles: spec.profiles,
  });
}
