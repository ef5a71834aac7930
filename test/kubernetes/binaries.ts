// Downloads and caches the real programs of the lab.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { debianSources } from "../../libs/debian/sources.js";
import { cached, condaEnvironment } from "../support/tool-cache.js";

async function fromConda(name, packages) {
  return join(await condaEnvironment(name, ["--no-deps", ...packages]), "bin");
}

/** Resolves to the folder with kubeadm, the kubelet, kubectl and the control plane's programs of this version. */
export function kubernetesPrograms(version) {
  const packages = ["node", "server", "client"].map((part) => `kubernetes-${part}=${version}`);
  return fromConda(`kubernetes-${version}`, packages);
}

export const coreDnsProgram = async () => join(await fromConda("coredns", ["coredns"]), "coredns");

/**
 * Resolves to apt's options for any release of Debian. They keep apt's lists in `folder`, apart from this machine's.
 */
async function aptFor(codename, folder) {
  mkdirSync(join(folder, "lists/partial"), { recursive: true });
  mkdirSync(join(folder, "archives/partial"), { recursive: true });
  const [{ url }] = await debianSources();
  const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
  writeFileSync(join(folder, "sources.list"), `deb [signed-by=${keyring}] ${url} ${codename} main\n`);
  writeFileSync(join(folder, "status"), "");
  const options = [
    `-oDir::Etc::SourceList=${folder}/sources.list`,
    "-oDir::Etc::SourceParts=/dev/null",
    `-oDir::State::Lists=${folder}/lists`,
    `-oDir::State::Status=${folder}/status`,
    `-oDir::Cache=${folder}`,
    "-oAPT::Sandbox::User=root",
    "-oAcquire::Languages=none",
  ];
  await run(["apt-get", ...options, "--error-on=any", "update"]);
  return options;
}

/** Fetches packages into `folder`, and resolves to their paths. */
export async function downloadDebs(folder, codename, packages, { withDependencies = false } = {}) {
  const options = await aptFor(codename, folder);
  const cwd = join(folder, "archives");
  const verb = withDependencies ? ["install", "--download-only", "--yes", "--no-install-recommends"] : ["download"];
  await run(["apt-get", ...options, ...verb, ...packages], { cwd });
  return readdirSync(cwd).flatMap((name) => (name.endsWith(".deb") ? join(cwd, name) : []));
}

/** Resolves to a folder with the files of these packages. None of their scripts is run. */
export function fromDebian(codename, packages, options) {
  return cached(`debian-${codename}-${packages[0]}`, async (folder) => {
    const scratch = join(folder, "apt");
    for (const file of await downloadDebs(scratch, codename, packages, options)) {
      await run(["dpkg", "--extract", file, folder]);
    }
    rmSync(scratch, { recursive: true });
  });
}

/**
 * Resolves to the folder with etcd's programs. They come from Debian 13, because Debian 12's are too old for kubeadm.
 */
export const etcdPrograms = async () => join(await fromDebian("trixie", ["etcd-server", "etcd-client"]), "usr/bin");

export const cniPlugins = async () =>
  join(await fromDebian("bookworm", ["containernetworking-plugins"]), "usr/lib/cni");

export const registryProgram = async () =>
  join(await fromDebian("bookworm", ["docker-registry"]), "usr/bin/docker-registry");
