// Builds Debian packages from the real programs, laid out as Kubernetes' own packages are.
import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { scratch } from "../support/scratch.js";
import { cniPlugins, kubernetesPrograms } from "./binaries.js";
import { ARCHITECTURE } from "./registry.js";

const UNITS = "/usr/lib/systemd/system";

const KUBELET_UNIT = `[Unit]
StartLimitIntervalSec=0
After=network.target

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
`;

const KUBEADM_DROP_IN = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;

/** Resolves to the packages of a version, for `buildRepository`. `copies` maps paths in a package to this machine's. */
export async function kubernetesPackages(version) {
  const folder = await kubernetesPrograms(version);
  const program = (name) => ({ name, version: `${version}-1.1`, copies: { [`/usr/bin/${name}`]: join(folder, name) } });
  const kubeletFiles = {
    [`${UNITS}/kubelet.service`]: KUBELET_UNIT,
    "/etc/default/kubelet": "KUBELET_EXTRA_ARGS=\n",
    "/etc/kubernetes/manifests/.kubelet-keep": "",
    "/DEBIAN/postinst": '#!/bin/sh\nsystemctl daemon-reload\n[ -n "$2" ] || systemctl enable kubelet\n',
  };
  return [
    { ...program("kubeadm"), files: { [`${UNITS}/kubelet.service.d/10-kubeadm.conf`]: KUBEADM_DROP_IN } },
    program("kubectl"),
    { ...program("kubelet"), files: kubeletFiles, depends: "iptables, kubernetes-cni, iproute2, mount, util-linux" },
    { name: "kubernetes-cni", version: "1.6.0-1.1", copies: { "/opt/cni/bin": await cniPlugins() } },
  ];
}

/** Writes files and symbolic links below `root`. A file that starts with #! is made executable. */
export function writeTree(root, files = {}, links = {}) {
  for (const path of Object.keys({ ...files, ...links })) mkdirSync(dirname(root + path), { recursive: true });
  for (const [path, text] of Object.entries(files)) {
    writeFileSync(root + path, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }
  for (const [path, target] of Object.entries(links)) symlinkSync(target, root + path);
}

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

async function buildPackage(folder, { name, version, depends, files = {}, copies = {} }) {
  const root = join(scratch("/var/tmp"), "root");
  const control = [
    `Package: ${name}`,
    `Version: ${version}`,
    `Architecture: ${ARCHITECTURE}`,
    "Maintainer: oakum",
    ...(depends ? [`Depends: ${depends}`] : []),
    "Description: for tests",
  ];
  const conffiles = Object.keys(files).flatMap((path) => (path.startsWith("/etc/") ? `${path}\n` : []));
  writeTree(root, { ...files, "/DEBIAN/control": `${control.join("\n")}\n`, "/DEBIAN/conffiles": conffiles.join("") });
  for (const [path, source] of Object.entries(copies)) cpSync(source, root + path, { recursive: true });
  await run(["dpkg-deb", "--root-owner-group", "-Znone", "--build", root, folder]);
  rmSync(root, { recursive: true });
}

async function indexEntry(folder, file) {
  const fields = await run(["dpkg-deb", "--field", join(folder, file)]);
  const bytes = readFileSync(join(folder, file));
  return `${fields}Filename: ./${file}\nSize: ${bytes.length}\nSHA256: ${sha256(bytes)}\n\n`;
}

/** Builds a flat, signed repository of these packages, and of those that are in the folder already. */
export async function buildRepository(folder, packages, signer) {
  mkdirSync(folder, { recursive: true });
  await Promise.all(packages.map((each) => buildPackage(folder, each)));
  const files = readdirSync(folder).filter((name) => name.endsWith(".deb"));
  const index = (await Promise.all(files.map((file) => indexEntry(folder, file)))).join("");
  const date = new Date(Date.now() - 60_000).toUTCString();
  const release = `Date: ${date}\nSHA256:\n ${sha256(index)} ${Buffer.byteLength(index)} Packages\n`;
  writeTree(folder, {
    "/Packages": index,
    "/InRelease": await signer.sign(release),
    "/Release.key": await signer.publicKey(),
  });
}
