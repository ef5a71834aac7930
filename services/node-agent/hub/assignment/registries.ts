import { AGENT_PATHS } from "../../../../libs/agent-package/layout.js";
import { File, type HostProfileSpec, Presence } from "../../../../libs/api/index.js";
import { OWN_FILE_HEADER, REGISTRIES_FOLDER } from "../../shared/managed-files.js";
import { imagesPath, KUBERNETES_REGISTRY, namesApiRoot, registryUrl } from "../mirror/paths.js";
import type { NodeFacts } from "./node-facts.js";

/** `login` is `USER:PASSWORD`. */
type RegistryServer = Readonly<{ url: string; caPath: string | undefined; login: string | undefined }>;

export type RegistrySecrets = Readonly<{
  secretValue(name: string, key: string): string;
  /** What the project's hosts show to the hub's mirror. */
  mirrorPassword(): string;
}>;

/** Renders containerd's hosts.toml for one registry. */
function hostsFile({ url, caPath, login }: RegistryServer): string {
  const table = `host.${JSON.stringify(url)}`;
  const settings = [
    'capabilities = ["pull", "resolve"]',
    ...(caPath ? [`ca = "${caPath}"`] : []),
    // Otherwise containerd adds /v2 to the path.
    ...(namesApiRoot(url) ? ["override_path = true"] : []),
  ];
  const header = (under: string): string[] =>
    login === undefined
      ? []
      : ["", `[${under}header]`, `Authorization = "Basic ${Buffer.from(login).toString("base64")}"`];
  // Naming the mirror as `server` keeps containerd from falling back to the upstream.
  const asServer = [`server = ${JSON.stringify(url)}`, ...settings, ...header("")];
  // containerd before 1.7 ignores a file that has no `host` table, so the mirror is named there too.
  const asHost = [`[${table}]`, ...settings, ...header(`${table}.`)];
  return `${OWN_FILE_HEADER}${[...asServer, "", ...asHost].join("\n")}\n`;
}

/**
 * Adds the registries' files, except those that a profile declares. containerd reads them at each pull, so nothing
 * restarts.
 */
export function addRegistryFiles(
  state: HostProfileSpec,
  { versions, infrastructure, project, host }: NodeFacts,
  { secretValue, mirrorPassword }: RegistrySecrets,
): void {
  if (versions === undefined || infrastructure?.unmanaged.includes("containerRuntime")) return;
  function put(path: string, content: string, mode: string): void {
    state.files[path] ??= File.fromPartial({ state: Presence.PRESENT, content, mode });
  }
  const registries = project?.kubernetes?.registries ?? {};
  const hubMirror = host.status.facts?.hubMirror;

  if (hubMirror) {
    // The registries' own logins stay on the hub.
    const login = `${host.metadata.project}:${mirrorPassword()}`;
    for (const name of new Set([KUBERNETES_REGISTRY, ...Object.keys(registries)])) {
      const url = hubMirror + imagesPath(host.metadata.project, name);
      put(`${REGISTRIES_FOLDER}/${name}/hosts.toml`, hostsFile({ url, caPath: AGENT_PATHS.mirrorCa, login }), "0600");
    }
    return;
  }

  for (const [name, { mirror, ca, username, password }] of Object.entries(registries)) {
    const caPath = ca ? `${REGISTRIES_FOLDER}/${name}/oakum-ca.crt` : undefined;
    if (caPath) put(caPath, OWN_FILE_HEADER + ca, "0644");
    const login = password && `${username}:${secretValue(password.name, password.key)}`;
    put(
      `${REGISTRIES_FOLDER}/${name}/hosts.toml`,
      hostsFile({ url: registryUrl(name, mirror), caPath, login }),
      "0600",
    );
  }
}
