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
import type { HubProbe } from "../drivers/firewall/confirmed-rules.js";
import type { ContainerHost } from "./container-host.js";
import type { Runtime } from "./runtime.js";

/** The provisioner, through the hub, as this host's agent. */
export type HubCalls = Readonly<{
  api: Stub<typeof ProvisionerServiceService>;
  /** The name of the host, and of its machine. */
  host: string;
  ca: string;
  endpoint: Endpoint;
  probeHub: HubProbe;
}>;

export type StartParts = HubCalls & Readonly<{ machine: ContainerHost; runtime: Runtime; networkTurns: Limiter }>;

/** The one result of a batch of one. */
export function only<T extends { error?: Status | undefined }>({ results }: Readonly<{ results: T[] }>): T {
  const [result] = results;
  if (result === undefined || results.length > 1)
    throw new Error(`the provisioner gave ${results.length} results for one item`);
  if (result.error) throw new Error(result.error.message);
  return result;
}

/** Every step can be repeated. */
export async function startContainer(
  name: string,
  nonce: string,
  parts: StartParts,
  signal: AbortSignal,
): Promise<InstanceInfo> {
  const { api, host, ca, endpoint, probeHub, machine, runtime, networkTurns } = parts;
  const request = { project: "", machines: [name] };
  const { spec } = only(await api.getProvisioningInfo(request, signal));
  if (spec?.boot === undefined) throw new Error("it has an instance already");

  const reportNetwork = async (): Promise<unknown> =>
    api.setHostNetwork({ project: "", machine: host, interfaces: await machine.observeNetwork() }, signal);
  await networkTurns.run(async () => {
    await reportNetwork();
    const { bridges, delay } = only(await api.planContainerBridges(request, signal));
    for (const bridge of bridges) await machine.buildBridge(bridge, durationMs(delay), probeHub);
    if (bridges.length > 0) await reportNetwork();
  });
  const { interfaces } = only(await api.prepareContainerInterfaces(request, signal));
  for (const profile of only(await api.getContainerProfiles(request, signal)).profiles)
    await runtime.resources?.ensure(profile, [], signal);

  // The way to the hub that works for the host is the likeliest to work for its containers.
  const enrolment = { joinToken: spec.boot.joinToken, hub: endpoint.address, publicHub: endpoint.publicAddress ?? "" };
  const config = ContainerConfig.fromPartial(await api.getContainerConfig({ project: "" }, signal));
  const instance = await runtime.start(
    { ...spec, boot: bootFor({ ...enrolment, ca, config, hostname: name }) },
    signal,
    interfaces,
  );
  const addresses = interfaces.flatMap((link) => link.addresses.map(withoutPrefix));
  return InstanceInfo.fromPartial({
    machine: name,
    nonce,
    instance: { ...instance, addresses },
    profiles: spec.profiles,
  });
}
