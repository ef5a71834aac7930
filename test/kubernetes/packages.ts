// Stand-ins for upstream's packages. They hold links to the programs, which all hosts share.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { scratch } from "../support/basics.js";
import { BINARIES, NODE, PROGRAMS } from "./stand-ins/places.js";

const CONTAINERD_VERSION = "1.6.20";
const UNITS = "/usr/lib/systemd/system";
const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

const service = (command, more) =>
  `[Unit]\nStartLimitIntervalSec=0\nAfter=network.target\n\n[Service]\nExecStart=${command}\nRestart=always\n${more}\n\n[Install]\nWantedBy=multi-user.target\n`;

const KUBEADM_DROP_IN = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;

const kubeletProgram = (version) => `#!/bin/sh
[ "$1" != --version ] || exec echo Kubernetes v${version}
exec ${NODE} ${PROGRAMS}/kubelet.cjs ${version} "$@"
`;

const CONTAINERD_PROGRAM = `#!/bin/sh
config=/etc/containerd/config.toml
[ "$1" != --config ] || { config=$2; shift 2; }
case "$*" in
  --version) echo containerd github.com/containerd/containerd ${CONTAINERD_VERSION} ${CONTAINERD_VERSION} ;;
  "config dump") ! grep -Ev '^\\s*($|#|\\[.*\\]|\\S+\\s*=\\s*\\S)' "$config" >&2 && cat "$config" ;;
  "") exec ${NODE} ${PROGRAMS}/containerd.cjs ${CONTAINERD_VERSION} ;;
  *) echo "the stand-in for containerd cannot do that: $*" >&2; exit 1 ;;
esac
`;

export function kubernetesPackages(version, plugins) {
  const linked = (name) => ({
    name,
    version: `${version}-1.1`,
    links: { [`/usr/bin/${name}`]: `${BINARIES}/${version}/${name}` },
  });
  return [
    { ...linked("kubeadm"), files: { [`${UNITS}/kubelet.service.d/10-kubeadm.conf`]: KUBEADM_DROP_IN } },
    linked("kubectl"),
    {
      ...{
        name: "kubelet",
        version: `${version}-1.1`,
        depends: "iptables, kubernetes-cni, iproute2, mount, util-linux",
      },
      files: {
        "/usr/bin/kubelet": kubeletProgram(version),
        [`${UNITS}/kubelet.service`]: service("/usr/bin/kubelet", "RestartSec=10"),
        "/etc/default/kubelet": "KUBELET_EXTRA_ARGS=\n",
        "/etc/kubernetes/manifests/.kubelet-keep": "",
        "/DEBIAN/postinst": '#!/bin/sh\nsystemctl daemon-reload\n[ -n "$2" ] || systemctl enable kubelet\n',
      },
    },
    {
      ...{ name: "kubernetes-cni", version: "1.6.0-1.1" },
      links: Object.fromEntries(plugins.map((name) => [`/opt/cni/bin/${name}`, `${BINARIES}/cni/${name}`])),
    },
  ];
}

/** Like Debian's, it starts when it is installed, and looks for CNI plugins where upstream's are not. */
export const CONTAINERD_PACKAGE = {
  name: "containerd",
  version: `${CONTAINERD_VERSION}-1`,
  files: {
    "/usr/bin/containerd": CONTAINERD_PROGRAM,
    [`${UNITS}/containerd.service`]: service(
      "/usr/bin/containerd",
      "RestartSec=5\nExecStartPost=sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done'\nExecStopPost=rm -f /run/containerd/containerd.sock",
    ),
    "/etc/containerd/config.toml":
      'version = 2\n\n[plugins."io.containerd.grpc.v1.cri".cni]\n  bin_dir = "/usr/lib/cni"\n',
    "/DEBIAN/postinst":
      "#!/bin/sh\nsystemctl daemon-reload\nsystemctl enable containerd\nsystemctl restart containerd\n",
    "/DEBIAN/prerm": '#!/bin/sh\n[ "$1" != remove ] || systemctl disable --now containerd\n',
  },
};

/** Those that start with #! are executable. */
export function writeTree(root, files = {}, links = {}) {
  for (const path of Object.keys({ ...files, ...links })) mkdirSync(dirname(root + path), { recursive: true });
  for (const [path, text] of Object.entries(files))
    writeFileSync(root + path, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  for (const [path, target] of Object.entries(links)) symlinkSync(target, root + path);
}

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** Resolves to its entry in the index. */
async function buildPackage(folder, { name, version, depends, files = {}, links }) {
  const [root, file] = [join(scratch(), "root"), `${name}_${version}_${ARCHITECTURE}.deb`];
  const fields = `Package: ${name}\nVersion: ${version}\nArchitecture: ${ARCHITECTURE}\nMaintainer: oakum\n${depends ? `Depends: ${depends}\n` : ""}Description: a stand-in for tests\n`;
  const conffiles = Object.keys(files).flatMap((path) => (path.startsWith("/etc/") ? `${path}\n` : []));
  writeTree(root, { ...files, "/DEBIAN/control": fields, "/DEBIAN/conffiles": conffiles.join("") }, links);
  await run(["dpkg-deb", "--root-owner-group", "-Znone", "--build", root, join(folder, file)]);
  const bytes = readFileSync(join(folder, file));
  return `${fields}Filename: ./${file}\nSize: ${bytes.length}\nSHA256: ${sha256(bytes)}\n\n`;
}

/** A flat signed repository. */
export async function buildRepository(folder, packages, signer) {
  mkdirSync(folder, { recursive: true });
  const index = (await Promise.all(packages.map((each) => buildPackage(folder, each)))).join("");
  const release = `Date: ${new Date(Date.now() - 60_000).toUTCString()}\nSHA256:\n ${sha256(index)} ${index.length} Packages\n`;
  writeTree(folder, {
    "/Packages": index,
    "/InRelease": await signer.sign(release),
    "/Release.key": await signer.publicKey(),
  });
}
