import type { Boot, ContainerConfig, Machine, Project } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { redactResource } from "../../../libs/api/redaction/redact.js";
import { bootFor, cloudConfigProblem } from "../../../libs/backends/boot.js";
import { instanceSettingsOf } from "../../../libs/model/machine/settings.js";
import { findEndpoint } from "../../../libs/server/peers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../libs/server/secret-entries.js";
import type { InstanceContext } from "./instance-spec.js";
import { joinTokenFor } from "./join-tokens.js";

/**
 * Returns what a project's instances get at their first boot, with no Secret filled in. A proxy that needs a password
 * is left out. The agent gets that one once it has enrolled.
 */
export function firstBootConfigOf({ spec }: Whole<Project>): ContainerConfig {
  const proxy = spec.proxy?.password ? undefined : spec.proxy;
  return { settings: instanceSettingsOf(spec), proxy: proxy?.url ?? "", noProxy: proxy?.noProxy ?? [] };
}

/**
 * Resolves to the first-boot config with the cloud-config from the project's Secret. It is only for whoever starts an
 * instance.
 */
export async function unsealedBootConfigOf(context: ServiceContext, project: Whole<Project>): Promise<ContainerConfig> {
  const config = firstBootConfigOf(project);
  const secret = config.settings?.cloudInitSecret;
  if (config.settings === undefined || secret === undefined) return config;
  const cloudInit = await readSecretEntry(context, project.metadata.name, secret);
  const problem = cloudConfigProblem(cloudInit);
  if (problem) throw new Error(`the entry ${secret.key} of Secret ${secret.name} is not cloud-config: ${problem}`);
  return { ...config, settings: { ...config.settings, cloudInit } };
}

/** Returns the first-boot config without its private parts, for an agent that starts no instance from it. */
export function publicBootConfigOf(project: Whole<Project>): ContainerConfig {
  const config = firstBootConfigOf(redactResource(kinds.project, project));
  return { ...config, settings: config.settings && { ...config.settings, cloudInit: "" } };
}

/**
 * Resolves to the scripts and the join token with which a new instance gets its agent. `config` defaults to the
 * unsealed one.
 */
export async function bootOf(
  context: ServiceContext,
  machine: Whole<Machine>,
  { provider, project }: InstanceContext,
  config?: ContainerConfig,
): Promise<Boot> {
  const { store, installation } = context;
  const { address, publicAddress = "" } = await findEndpoint(store, "node-agent");
  return bootFor({
    ca: installation.authority.certificate,
    hostname: machine.metadata.name,
    config: config ?? (await unsealedBootConfigOf(context, project)),
    joinToken: joinTokenFor(installation, machine),
    hub: provider?.spec.hub || address,
    publicHub: provider?.spec.publicHub || publicAddress,
  });
}
