import { CONTAINER_SETTING, OWN_FILE_HEADER, PAUSE_TAG_MARK, REGISTRIES_FOLDER } from "../../shared/managed-files.js";
import { KUBERNETES_REGISTRY } from "../mirror/paths.js";

/** Renders containerd's config.toml in format version 2, which containerd 1.3 and every later release can read. */
export function containerdConfig(imageRepository: string, isContainer: boolean): string {
  const cri = 'plugins."io.containerd.grpc.v1.cri"';
  const settings = [
    `sandbox_image = ${JSON.stringify(`${imageRepository || KUBERNETES_REGISTRY}/pause:${PAUSE_TAG_MARK}`)}`,
    ...(isContainer ? [CONTAINER_SETTING] : []),
  ];
  return `${OWN_FILE_HEADER}version = 2

[${cri}]
${settings.join("\n")}

[${cri}.cni]
bin_dir = "/opt/cni/bin"
conf_dir = "/etc/cni/net.d"

[${cri}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[${cri}.containerd.runtimes.runc.options]
SystemdCgroup = true

[${cri}.registry]
config_path = "${REGISTRIES_FOLDER}"
`;
}
