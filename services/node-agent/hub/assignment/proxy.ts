import { isIPv4, isIPv6 } from "node:net";
import { File, type HostProfileSpec, Presence, type Proxy as ProxySettings } from "../../../../libs/api/index.js";
import { SERVER_NAME } from "../../../../libs/pki/identity.js";
import { OWN_FILE_HEADER } from "../../drivers/files/own-files.js";

const DIRECT = ["localhost", "127.0.0.1", "::1", SERVER_NAME, ".svc", ".cluster.local"];

/** In both letter cases, as programs disagree on which they read. `own` is the host's name and addresses. */
export function proxyEnvironment(
  { url, password, noProxy }: ProxySettings,
  own: readonly string[],
  secretValue: (name: string, key: string) => string,
): Record<string, string> {
  const proxy = password
    ? url.replace("@", () => `:${encodeURIComponent(secretValue(password.name, password.key))}@`)
    : url;
  // Only the first address: floating and temporary ones would restart the runtime each time that they move.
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

/** Services copy the proxy when they start, so a change restarts them, and with no proxy the file goes again. */
export function addProxyFiles(state: HostProfileSpec, environment: Readonly<Record<string, string>>): void {
  const slots = { containerd: state.software?.containerRuntime, kubelet: state.software?.kubelet };
  const lines = Object.entries(environment).map(
    ([name, value]) => `Environment="${name}=${value.replaceAll("%", "%%")}"\n`,
  );
  for (const [unit, slot] of Object.entries(slots)) {
    if (slot === undefined) continue;
    const content = `${OWN_FILE_HEADER}[Service]\n${lines.join("")}`;
    const wanted = lines.length > 0 && slot.state === Presence.PRESENT;
    state.files[`/etc/systemd/system/${unit}.service.d/oakum-proxy.conf`] = File.fromPartial({
      restart: [unit],
      ...(wanted ? { state: Presence.PRESENT, content, mode: "0600" } : { state: Presence.ABSENT }),
    });
  }
}
