// Builds the folder that lies over the Debian root of every host of the lab.
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, realpathSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { build } from "esbuild";
import { digestOf } from "../../libs/base/digest.js";
import { withLock } from "../../libs/base/file-lock.js";
import { cacheDir } from "../../libs/base/folders.js";
import { packageFile } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { Signer } from "../support/repository.js";
import { cniPlugins, etcdPrograms, kubernetesPrograms, nodeProgram, VERSIONS } from "./binaries.js";
import { buildRepository, CONTAINERD_PACKAGE, kubernetesPackages, writeTree } from "./packages.js";
import { BINARIES, NODE, PACKAGES, PROGRAMS, REGISTRY } from "./stand-ins/places.js";

/** Each host has a second interface on this /24, with the last number of its first address. */
export const SECOND_PREFIX = "198.18.0";
export const KEY_PATH = `${PACKAGES}/runtime/Release.key`;

/** What the lab's versions of kubeadm ask for. All are one etcd. */
const ETCD_TAGS = ["3.5.16-0", "3.5.21-0"];
const COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];

const SETTINGS = {
  "/etc/apt/sources.list.d/stand-ins.list": `deb [signed-by=/etc/apt/keyrings/stand-ins.asc] file:${PACKAGES}/runtime /\n`,
  "/etc/apt/preferences.d/stand-ins": "Package: containerd runc docker.io\nPin: release o=Debian\nPin-Priority: -1\n",
  "/etc/dpkg/dpkg.cfg.d/quick": "force-unsafe-io\n",
  "/etc/systemd/system/second-interface.service": `[Unit]
After=oakum-network.service
Before=network.target oakum-agent.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=${PROGRAMS}/second-interface
`,
  [`${PROGRAMS}/second-interface`]: `#!/bin/sh -e
last=$(ip -brief -4 address show host0 | sed -E 's,.*[.]([0-9]+)/.*,\\1,')
# Both interfaces are on one wire, and each must answer only for its own addresses.
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
echo 2 >/proc/sys/net/ipv4/conf/all/arp_announce
ip link add host1 link host0 address "$(printf 02:6f:00:00:01:%02x "$last")" up type macvlan mode bridge
# keepalived announces a macvlan's address with its parent's MAC, after which peers' VRRP would miss this interface.
echo 1 >/proc/sys/net/ipv4/conf/host1/drop_gratuitous_arp
ip address add "${SECOND_PREFIX}.$last/24" dev host1
`,
};
const LINKS = { "/etc/systemd/system/multi-user.target.wants/second-interface.service": "../second-interface.service" };

async function bundleStandIns() {
  const { outputFiles } = await build({
    entryPoints: ["kubelet", "containerd", "web"].map((name) => packageFile(`test/kubernetes/stand-ins/${name}.ts`)),
    ...{ bundle: true, minifyWhitespace: true, platform: "node", write: false, outdir: "." },
  });
  return Object.fromEntries(outputFiles.map(({ path, text }) => [`${PROGRAMS}/${basename(path, ".js")}.cjs`, text]));
}

async function fill(root, standIns) {
  function share(from, to) {
    mkdirSync(dirname(root + to), { recursive: true });
    linkSync(realpathSync(from), root + to);
  }
  const [signer, etcd, cni] = await Promise.all([new Signer().make(), etcdPrograms(), cniPlugins()]);
  writeTree(root, { ...SETTINGS, ...standIns, "/etc/apt/keyrings/stand-ins.asc": await signer.publicKey() }, LINKS);
  share(await nodeProgram(), NODE);
  for (const name of readdirSync(cni)) share(join(cni, name), `${BINARIES}/cni/${name}`);
  for (const name of ["etcd", "etcdctl", "etcdutl"])
    for (const tag of ETCD_TAGS) share(join(etcd, name), `${REGISTRY}/etcd/${tag}/${name}`);
  for (const version of VERSIONS) {
    // The real kubelet is among these, and must never reach a host.
    const programs = await kubernetesPrograms(version);
    for (const name of ["kubeadm", "kubectl"]) share(join(programs, name), `${BINARIES}/${version}/${name}`);
    for (const name of COMPONENTS) share(join(programs, name), `${REGISTRY}/${name}/v${version}/${name}`);
    const repository = `${root}${PACKAGES}/core:/stable:/v${version.replace(/\.\d+$/, "")}/deb`;
    await buildRepository(repository, kubernetesPackages(version, readdirSync(cni)), signer);
  }
  await buildRepository(`${root}${PACKAGES}/runtime`, [CONTAINERD_PACKAGE], signer);
  await run(["chmod", "-R", "a+rX", root]);
}

/** Resolves to the folder. Hosts may be using it, so a change of the lab's code makes another. */
export async function ensureLayer() {
  const standIns = await bundleStandIns();
  const recipe = ["layer", "packages", "binaries"].map((name) =>
    readFileSync(packageFile(`test/kubernetes/${name}.ts`), "utf8"),
  );
  const parent = join(cacheDir(), "test-tools", "kubernetes-layers");
  const folder = join(parent, digestOf([standIns, recipe, process.version]).slice(0, 12));
  mkdirSync(parent, { recursive: true });
  await withLock(join(parent, "lock"), undefined, async () => {
    if (existsSync(folder)) return;
    rmSync(join(parent, "draft"), { recursive: true, force: true });
    await fill(join(parent, "draft"), standIns);
    renameSync(join(parent, "draft"), folder);
  });
  return folder;
}
