// Builds container images from the real programs, under the names that Kubernetes' own images have.
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { PAGE_IMAGE } from "../../cli/commands/demo/kubernetes-manifest.js";
import { run } from "../../libs/base/programs.js";
import { scratch } from "../support/scratch.js";
import { cached } from "../support/tool-cache.js";
import { coreDnsProgram, etcdPrograms, fromDebian, kubernetesPrograms } from "./binaries.js";
import { writeTree } from "./packages.js";
import { pushImage } from "./registry.js";

export const BUSYBOX = "example.com/busybox:1";

const Env = ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"];
const EXCLUDED_PATHS = ["usr/share/doc", "usr/share/man", "usr/share/locale", "usr/lib/*/gconv"];

/** Before an upgrade, kubeadm runs `/pause -v` as a Job. */
const PAUSE_WRAPPER = `#!/bin/sh
[ "$1" != -v ] || exec catatonit -V
exec catatonit -P
`;

/** The only CoreDNS available is 1.8.4, which refuses the `disable` lines of kubeadm's Corefile. */
const COREDNS_WRAPPER = `#!/bin/sh -e
grep -v '^ *disable ' "$2" >/dev/shm/Corefile
exec /usr/local/libexec/coredns -conf /dev/shm/Corefile
`;

/** The only etcd available is 3.5, and kubeadm spells two flags differently for an image whose tag says 3.6. */
const ETCD_WRAPPER = `#!/bin/sh
for flag; do
  shift
  case $flag in
    --feature-gates=InitialCorruptCheck=true) flag=--experimental-initial-corrupt-check=true ;;
    --watch-progress-notify-interval=*) flag=--experimental-\${flag#--} ;;
  esac
  set -- "$@" "$flag"
done
exec /usr/local/libexec/etcd "$@"
`;

async function tarOf(root, path = join(scratch("/var/tmp"), "layer.tar")) {
  await run(["tar", "-C", root, "-cf", path, ...EXCLUDED_PATHS.map((part) => `--exclude=./${part}`), "."]);
  return path;
}

/** Resolves to a layer's tar file. `programs` go into /usr/local/bin, and `wrapped` into /usr/local/libexec. */
function layerOf({ programs = [], wrapped = [], files }) {
  const root = join(scratch("/var/tmp"), "root");
  for (const path of programs) cpSync(path, join(root, "usr/local/bin", basename(path)));
  for (const path of wrapped) cpSync(path, join(root, "usr/local/libexec", basename(path)));
  writeTree(root, files);
  return tarOf(root);
}

/** Resolves to a layer with packages of Debian 13, and the links that their scripts would make. */
async function debianLayer(packages, addLinks) {
  const folder = await cached(`layer-${packages[0]}`, async (draft) => {
    const root = join(scratch("/var/tmp"), "root");
    await run(["cp", "-a", await fromDebian("trixie", packages, { withDependencies: true }), root]);
    await addLinks(root);
    mkdirSync(draft);
    await tarOf(root, join(draft, "layer.tar"));
  });
  return join(folder, "layer.tar");
}

/** Resolves to a layer with libc, and with busybox under each of its names. */
const shellLayer = () =>
  debianLayer(["busybox"], async (root) => {
    for (const name of ["bin", "sbin", "lib", "lib64"]) symlinkSync(`usr/${name}`, join(root, name));
    for (const name of ["tmp", "usr/sbin", "usr/local/bin"]) mkdirSync(join(root, name), { recursive: true });
    await run(["chmod", "1777", join(root, "tmp")]);
    await run(["chroot", root, "/usr/bin/busybox", "--install", "-s", "/usr/bin"]);
    symlinkSync("/usr/bin/busybox", join(root, "usr/local/bin/busybox"));
  });

const netfilterLayer = () =>
  debianLayer(["iptables", "nftables", "conntrack"], (root) => {
    const names = ["iptables", "ip6tables"].flatMap((name) => [name, `${name}-save`, `${name}-restore`]);
    for (const name of names) symlinkSync("xtables-nft-multi", join(root, "usr/sbin", name));
  });

/** Resolves to the layers and the settings of one of the images that kubeadm names. */
async function contentsOf(program, version) {
  const layers = [await shellLayer()];
  if (program === "pause") {
    const catatonit = join(await fromDebian("trixie", ["catatonit"]), "usr/bin/catatonit");
    layers.push(await layerOf({ programs: [catatonit], files: { "/pause": PAUSE_WRAPPER } }));
    return [layers, { Env, Entrypoint: ["/pause"] }];
  }
  if (program === "coredns") {
    layers.push(await layerOf({ wrapped: [await coreDnsProgram()], files: { "/coredns": COREDNS_WRAPPER } }));
    return [layers, { Env, Entrypoint: ["/coredns"] }];
  }
  if (program === "etcd") {
    const folder = await etcdPrograms();
    const [etcd, ...programs] = ["etcd", "etcdctl", "etcdutl"].map((name) => join(folder, name));
    layers.push(await layerOf({ programs, wrapped: [etcd], files: { "/usr/local/bin/etcd": ETCD_WRAPPER } }));
    return [layers, { Env }];
  }
  if (program === "kube-proxy") layers.push(await netfilterLayer());
  layers.push(await layerOf({ programs: [join(await kubernetesPrograms(version), program)] }));
  return [layers, { Env }];
}

/** Removes the registry from an image's name, because the lab's one registry stands in for all of them. */
const withoutRegistry = (name) => name.replace(/^[^/]+\//, "");

export async function pushKubernetesImages(registryUrl, version) {
  const kubeadm = join(await kubernetesPrograms(version), "kubeadm");
  const names = await run([kubeadm, "config", "images", "list", `--kubernetes-version=${version}`]);
  for (const name of names.trim().split("\n")) {
    const [program] = basename(name).split(":");
    const [layers, settings] = await contentsOf(program, version);
    await pushImage(registryUrl, withoutRegistry(name), layers, settings);
    // Under another `imageRepository`, kubeadm looks for CoreDNS beside the other images.
    if (program === "coredns") await pushImage(registryUrl, basename(name), layers, settings);
  }
}

export async function pushBusybox(registryUrl) {
  for (const name of [BUSYBOX, PAGE_IMAGE]) {
    await pushImage(registryUrl, withoutRegistry(name), [await shellLayer()], { Env, Cmd: ["sh"] });
  }
}
