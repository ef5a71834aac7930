// What a new instance is given at its first boot, so that it installs the agent and enrols.
import { parse, YAMLError } from "yaml";
import { enrolCommand } from "../agent-package/install-script.js";
import { AGENT_PATHS } from "../agent-package/layout.js";
import type { Boot, ContainerConfig } from "../api/index.js";

export type BootParts = Pick<Boot, "joinToken" | "hub" | "publicHub"> &
  Readonly<{ ca: string; hostname: string; config: ContainerConfig }>;

type CloudConfig = Record<string, unknown>;

/** Many images of LXD and Incus lack curl, with which the agent is fetched. */
const ENSURE_CURL =
  "command -v curl >/dev/null || " +
  "if command -v apt-get >/dev/null; " +
  "then apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends curl; " +
  "else dnf install --assumeyes curl; fi";

class CloudConfigError extends Error {}

function asList(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** Throws unless the text is cloud-config to which oakum can add its own keys and commands. */
function parseCloudConfig(text: string): CloudConfig {
  const parsed: unknown = parse(text, { version: "1.1", logLevel: "error" }) ?? {};
  if (typeof parsed !== "object" || Array.isArray(parsed)) throw new CloudConfigError("it must be keys and values");
  const config: CloudConfig = { ...parsed };
  for (const key of ["runcmd", "ssh_authorized_keys"]) {
    if (key in config && !Array.isArray(config[key])) throw new CloudConfigError(`${key} must be a list`);
  }
  return config;
}

/** Says what is wrong with a cloud-config. The parser's own message is not used, because it quotes the secret text. */
export function cloudConfigProblem(text: string): string | undefined {
  try {
    parseCloudConfig(text);
    return undefined;
  } catch (error) {
    if (error instanceof CloudConfigError) return error.message;
    const line = error instanceof YAMLError ? error.linePos?.[0].line : undefined;
    return line === undefined ? "it is not YAML" : `it is not YAML at its line ${line}`;
  }
}

/** Returns the cloud-config that follows from a project's settings. The user's own cloud-config overrides it. */
function packageDefaults({ settings, proxy }: ContainerConfig): CloudConfig {
  const apt: CloudConfig = {};
  if (settings?.packageMirror) apt.primary = [{ arches: ["default"], uri: settings.packageMirror }];
  if (proxy) {
    apt.http_proxy = proxy;
    apt.https_proxy = proxy;
  }
  const defaults: CloudConfig = {
    package_update: settings?.updatePackages,
    package_upgrade: settings?.upgradePackages,
  };
  if (Object.keys(apt).length > 0) defaults.apt = apt;
  return defaults;
}

/**
 * Returns the ways in which a new instance can enrol: as user data for cloud-init, as a script, and as a bare token.
 */
export function bootFor({ ca, hostname, config, joinToken, hub, publicHub }: BootParts): Boot {
  // The script repeats until it has worked, because the network may come up late, and the hub may be restarting.
  const enrol = enrolCommand(ca, joinToken, hub, publicHub);
  const script = `until [ -e ${AGENT_PATHS.settings} ] || { ${ENSURE_CURL}; ${enrol}; }; do sleep 10; done`;

  const userConfig = parseCloudConfig(config.settings?.cloudInit ?? "");
  const cloudConfig: CloudConfig = { ...packageDefaults(config), ...userConfig, hostname };
  const sshKeys = [...asList(userConfig.ssh_authorized_keys), ...(config.settings?.sshKeys ?? [])];
  if (sshKeys.length > 0) cloudConfig.ssh_authorized_keys = sshKeys;
  cloudConfig.runcmd = [...asList(userConfig.runcmd), ["sh", "-c", script]];

  // cloud-init reads YAML, of which JSON is a subset, so no value needs any further escaping.
  return { joinToken, hub, publicHub, script, userData: `#cloud-config\n${JSON.stringify(cloudConfig)}\n` };
}
