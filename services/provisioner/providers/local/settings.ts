import { statSync } from "node:fs";
import { resolve } from "node:path";
import { isInNetwork } from "../../../../libs/base/networks.js";
import { quote } from "../../../../libs/base/text.js";

export type LocalSettings = Readonly<{
  /** The first three numbers of the hosts' /24, if the user has chosen one. */
  prefix: string | undefined;
  /** A folder whose files lie over the base image in each new host. */
  layer: string | undefined;
}>;

const PRIVATE_NETWORKS = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"];

/**
 * Reads and checks the settings. They come from the environment and not from a Provider, because all local Providers
 * share one network.
 */
export function localSettings(env: NodeJS.ProcessEnv = process.env): LocalSettings {
  const { OAKUM_LOCAL_NETWORK: network, OAKUM_LOCAL_LAYER: layer } = env;
  const prefix = /^(.*)\.0\/24$/.exec(network ?? "")?.[1];
  if (network && !PRIVATE_NETWORKS.some((range) => isInNetwork(range, `${prefix}.0`)))
    throw new Error(`OAKUM_LOCAL_NETWORK is ${quote(network)}; give a private /24, such as 10.213.7.0/24`);
  if (layer && !statSync(layer, { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`OAKUM_LOCAL_LAYER is ${quote(layer)}, which is no folder; make it, or unset the variable`);
  return { prefix, layer: layer ? resolve(layer) : undefined };
}
