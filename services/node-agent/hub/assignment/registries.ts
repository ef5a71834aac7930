import { File, type HostProfileSpec, Presence, type Registry } from "../../../../libs/api/index.js";
import { OWN_FILE_HEADER } from "../../drivers/files/own-files.js";
import { REGISTRIES_FOLDER } from "../../drivers/packages/registries.js";
import type { NodeFacts } from "./node-profile.js";

function hostsFile(name: string, { mirror, ca, username }: Registry, password: string | undefined): string {
  const server = mirror || `https://${name === "docker.io" ? "registry-1.docker.io" : name}`;
  const login = Buffer.from(`${username}:${password}`).toString("base64");
  const table = `host.${JSON.stringify(server)}`;
  const settings = [
    'capabilities = ["pull", "resolve"]',
    ...(ca ? [`ca = "${REGISTRIES_FOLDER}/${name}/oakum-ca.crt"`] : []),
    // Otherwise containerd adds /v2 to the path.
    ...(/\/v2(\/|$)/.test(new URL(server).pathname) ? ["override_path = true"] : []),
  ];
  const header = (under: string): string[] =>
    password === undefined ? [] : ["", `[${under}header]`, `Authorization = "Basic ${login}"`];
  // As the server, a mirror is all that is asked. containerd before 1.7 ignores a file without a host, so it is that too.
  const lines = [`server = ${JSON.stringify(server)}`, ...settings, ...header("")];
  return `${OWN_FILE_HEADER}${[...lines, "", `[${table}]`, ...settings, ...header(`${table}.`)].join("\n")}\n`;
}

/** containerd reads these at each pull, so nothing is restarted. A file that a profile declares wins. */
export function addRegistryFiles(
  state: HostProfileSpec,
  { versions, infrastructure, project }: NodeFacts,
  secretValue: (name: string, key: string) => string,
): void {
  if (versions === undefined || infrastructure?.unmanaged.includes("containerRuntime")) return;
  for (const [name, registry] of Object.entries(project?.kubernetes?.registries ?? {})) {
    const put = (file: string, content: string, mode: string): void => {
      state.files[`${REGISTRIES_FOLDER}/${name}/${file}`] ??= File.fromPartial({
        state: Presence.PRESENT,
        content,
        mode,
      });
    };
    const { ca, password } = registry;
    if (ca) put("oakum-ca.crt", OWN_FILE_HEADER + ca, "0644");
    put("hosts.toml", hostsFile(name, registry, password && secretValue(password.name, password.key)), "0600");
  }
}
