import type { Boot, ContainerConfig, Machine, Project } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { bootFor } from "../../../libs/instances/boot.js";
import { instanceSettingsOf } from "../../../libs/machines/settings.js";
import { findEndpoint } from "../../../libs/system/process/peers.js";
import type { ServiceContext } from "../../../libs/system/process/service.js";
import type { Surroundings } from "./instance-spec.js";
import { joinTokenFor } from "./join-tokens.js";

/** A proxy that needs a password is left out: the agent gets that one once it has enrolled. */
export function firstBootConfigOf({ spec }: Whole<Project>): ContainerConfig {
  const { url = "", noProxy = [] } = spec.proxy?.password ? {} : (spec.proxy ?? {});
  return { settings: instanceSettingsOf(spec), proxy: url, noProxy };
}

export async function bootOf(
  { store, installation }: ServiceContext,
  machine: Whole<Machine>,
  { provider, project }: Surroundings,
): Promise<Boot> {
  const { address, publicAddress = "" } = await findEndpoint(store, "node-agent");
  return bootFor({
    ca: installation.authority.certificate,
    hostname: machine.metadata.name,
    config: firstBootConfigOf(project),
    joinToken: joinTokenFor(installation, machine),
    hub: provider?.spec.hub || address,
    publicHub: provider?.spec.publicHub || publicAddress,
  });
}
