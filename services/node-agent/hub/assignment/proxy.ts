import { isIPv4, isIPv6 } from "node:net";
import { File, type HostProfileSpec, Presence, type Proxy as ProxySettings } from "../../../../libs/api/index.js";
import {
  environmentFile,
  inlineProxyDropIn,
  PROXIED_UNITS,
  type ProxyVariables,
  proxyDropIn,
  proxyDropInPath,
  proxyVariablesPath,
} from "../../../../libs/model/profile/proxy-files.js";
import { SERVER_NAME } from "../../../../libs/pki/identity.js";
import { OWN_FILE_HEADER } from "../../shared/managed-files.js";

const DIRECT = ["localhost", "127.0.0.1", "::1", SERVER_NAME, ".svc", ".cluster.local"];

/**
 * Returns the proxy's variables in both letter cases, as programs differ in which they read. `own` is the host's name
 * and addresses.
 */
export function proxyEnvironment(
  { url, password, noProxy }: ProxySettings,
  own: readonly string[],
  secretValue: (name: string, key: string) => string,
): Record<string, string> {
  const proxy = password
    ? url.replace("@", () => `:${encodeURIComponent(secretValue(password.name, password.key))}@`)
    : url;
  // Only the first address is listed. Floating and temporary addresses would restart the runtime each time they moved.
  const steady = [
    ...own.filter((name) => !isIPv4(name) && !isIPv6(name)),
    ...own.filter((name) => isIPv4(name)).slice(0, 1),
  ];
  const values = {
    http_proxy: proxy,
    https_proxy: proxy,
    no_proxy: [...new Set([...DIRECT, ...steady, ...noProxy])].join(","),
  };
  return Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) => [
      [name, value],
      [name.toUpperCase(), value],
    ]),
  );
}

/**
 * Gives containerd and the kubelet their proxy files, or removes those. The services read them at start, so a change
 * restarts them.
 */
export function addProxyFiles(state: HostProfileSpec, variables: ProxyVariables, isAgentTooOld: boolean): void {
  const slots = { containerd: state.software?.containerRuntime, kubelet: state.software?.kubelet };
  for (const unit of PROXIED_UNITS) {
    const slot = slots[unit];
    if (slot === undefined) continue;
    const isWanted = Object.keys(variables).length > 0 && slot.state === Presence.PRESENT;
    const fileWith = (text: string): File =>
      File.fromPartial({
        restart: [unit],
        ...(isWanted
          ? { state: Presence.PRESENT, content: OWN_FILE_HEADER + text, mode: "0600" }
          : { state: Presence.ABSENT }),
      });

    // An agent of release 0.1 would restart the services for the new files, where a later one converts them.
    if (isAgentTooOld) state.files[proxyDropInPath(unit)] = fileWith(inlineProxyDropIn(variables));
    else {
      state.files[proxyDropInPath(unit)] = fileWith(proxyDropIn(unit));
      state.files[proxyVariablesPath(unit)] = fileWith(environmentFile(variables));
    }
  }
}
