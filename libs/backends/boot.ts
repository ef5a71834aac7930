import { parse, YAMLError } from "yaml";
import { enrolCommand } from "../agent-package/install-script.js";
import { AGENT_PATHS } from "../agent-package/layout.js";
import type { Boot, ContainerConfig, NetworkInterface } from "../api/index.js";

export type BootParts = Pick<Boot, "joinToken" | "hub" | "publicHub"> &
  Readonly<{ ca: string; hostname: string; config: ContainerConfig }>;

const asList = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

class CloudConfigError extends Error {}

/** Throws unless it is cloud-config that oakum can add to. */
export function readCloudConfig(text: string): Record<string, unknown> {
  const config: unknown = parse(text, { version: "1.1", logLevel: "error" }) ?? {};
  if (typeof config !== "object" || Array.isArray(config)) throw new CloudConfigError("it must be keys and values");
  const fields: Record<string, unknown> = { ...config };
  for (const key of ["runcmd", "ssh_authorized_keys"])
    if (key in fields && !Array.isArray(fields[key])) throw new CloudConfigError(`${key} must be a list`);
  return fields;
}

/** Says what is wrong without quoting any of the text, as the parser's own messages do. */
export function cloudConfigProblem(text: string): string | undefined {
  try {
    readCloudConfig(text);
    return undefined;
  } catch (error) {
    if (error instanceof CloudConfigError) return error.message;
    const line = error instanceof YAMLError ? error.linePos?.[0].line : undefined;
    return line === undefined ? "it is not YAML" : `it is not YAML at its line ${line}`;
  }
}

/** cloud-init reads YAML, of which JSON is a part, so no value needs escaping of its own. */
export function bootFor({ ca, hostname, config: { settings, proxy }, ...enrolment }: BootParts): Boot {
  const { joinToken, hub, publicHub } = enrolment;
  // The network may come up late, and the hub may be restarting.
  const script = `until [ -e ${AGENT_PATHS.settings} ] || { ${enrolCommand(ca, joinToken, hub, publicHub)}; }; do sleep 10; done`;
  const own = readCloudConfig(settings?.cloudInit ?? "");
  const apt = {
    ...(settings?.packageMirror && { primary: [{ arches: ["default"], uri: settings.packageMirror }] }),
    ...(proxy && { http_proxy: proxy, https_proxy: proxy }),
  };
  const keys = [...asList(own.ssh_authorized_keys), ...(settings?.sshKeys ?? [])];
  const cloudConfig = {
    package_update: settings?.updatePackages,
    package_upgrade: settings?.upgradePackages,
    ...(Object.keys(apt).length > 0 && { apt }),
    ...own,
    hostname,
    ...(keys.length > 0 && { ssh_authorized_keys: keys }),
    runcmd: [...asList(own.runcmd), ["sh", "-c", script]],
  };
  return { ...enrolment, script, userData: `#cloud-config\n${JSON.stringify(cloudConfig)}\n` };
}

/** Version 2 of cloud-init's network configuration. */
export function networkConfigFor(interfaces: readonly NetworkInterface[]): string {
  const ethernets = interfaces.map(({ name, mac, mtu, method, addresses, gateway, dns, routes }) => {
    const everywhere = gateway.includes(":") ? "::/0" : "0.0.0.0/0";
    const allRoutes = [...(gateway ? [{ to: everywhere, via: gateway }] : []), ...routes];
    const how =
      method === "dhcp"
        ? { dhcp4: true }
        : { addresses, routes: allRoutes, ...(dns.length > 0 && { nameservers: { addresses: dns } }) };
    return [name, { match: { macaddress: mac }, "set-name": name, ...(mtu > 0 && { mtu }), ...how }];
  });
  return JSON.stringify({ version: 2, ethernets: Object.fromEntries(ethernets) });
}
