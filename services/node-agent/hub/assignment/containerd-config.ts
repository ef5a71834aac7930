import { minorOf } from "../../../../libs/kubernetes/versions.js";
import { OWN_FILE_HEADER } from "../../drivers/files/own-files.js";
import { REGISTRIES_FOLDER } from "../../drivers/packages/registries.js";

/** The tag that kubeadm names, from each release on. Any works with any kubelet, so a later release takes the last. */
const PAUSE_TAGS = [
  ["1.34.0", "3.10.1"],
  ["1.31.0", "3.10"],
  ["1.26.0", "3.9"],
  ["1.25.0", "3.8"],
  ["1.24.0", "3.7"],
  ["1.23.0", "3.6"],
] as const;

export function sandboxImage(imageRepository: string, version: string): string {
  const [, tag = "3.5"] = PAUSE_TAGS.find(([from]) => minorOf(version) >= minorOf(from)) ?? [];
  return `${imageRepository || "registry.k8s.io"}/pause:${tag}`;
}

/** In version 2, which containerd 1.3 and every later one read. */
export function containerdConfig(sandbox: string): string {
  const cri = 'plugins."io.containerd.grpc.v1.cri"';
  return `${OWN_FILE_HEADER}version = 2

[${cri}]
sandbox_image = ${JSON.stringify(sandbox)}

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
