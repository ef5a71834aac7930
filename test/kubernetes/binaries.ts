// Fetches the real programs of the lab, once.
import { copyFileSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cacheDir } from "../../libs/base/folders.js";
import { run } from "../../libs/base/programs.js";
import { debianSources } from "../../libs/debian/sources.js";

export const VERSIONS = ["1.32.3", "1.33.4"];

async function cached(name, fill) {
  const folder = join(cacheDir(), "test-tools", name);
  if (existsSync(folder)) return folder;
  const draft = `${folder}.draft`;
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(join(draft, ".."), { recursive: true });
  await fill(draft);
  renameSync(draft, folder);
  return folder;
}

/** Resolves to the folder of its programs. */
export async function kubernetesPrograms(version) {
  const packages = ["node", "server", "client"].map((part) => `kubernetes-${part}=${version}`);
  const options = ["--yes", "--quiet", "--no-deps", "--channel", "conda-forge"];
  const fill = (prefix) => run(["micromamba", "create", ...options, "--prefix", prefix, ...packages]);
  return join(await cached(`kubernetes-${version}`, fill), "bin");
}

/** Unpacks packages of any release of Debian, with lists of its own, so that this machine's are left alone. */
function fromDebian(codename, packages) {
  return cached(`debian-${codename}-${packages[0]}`, async (folder) => {
    const cwd = join(folder, "apt");
    mkdirSync(join(cwd, "lists/partial"), { recursive: true });
    const [{ url }] = await debianSources();
    const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
    writeFileSync(join(cwd, "sources.list"), `deb [signed-by=${keyring}] ${url} ${codename} main\n`);
    const options = [
      ...[`-oDir::Etc::SourceList=${cwd}/sources.list`, "-oDir::Etc::SourceParts=/dev/null"],
      ...[`-oDir::State::Lists=${cwd}/lists`, `-oDir::Cache=${cwd}`, "-oAPT::Sandbox::User=root"],
    ];
    await run(["apt-get", ...options, "--error-on=any", "update"]);
    await run(["apt-get", ...options, "download", ...packages], { cwd });
    for (const file of readdirSync(cwd).filter((name) => name.endsWith(".deb")))
      await run(["dpkg", "--extract", file, folder], { cwd });
    rmSync(cwd, { recursive: true });
  });
}

/** Debian 12's etcd is too old for kubeadm. */
export const etcdPrograms = async () => join(await fromDebian("trixie", ["etcd-server", "etcd-client"]), "usr/bin");

export const cniPlugins = async () =>
  join(await fromDebian("bookworm", ["containernetworking-plugins"]), "usr/lib/cni");

/** A copy of this Node, from which hard links can be made. */
export async function nodeProgram() {
  const folder = await cached(`node-${process.version}`, (draft) => {
    mkdirSync(draft);
    copyFileSync(process.execPath, join(draft, "node"));
  });
  return join(folder, "node");
}
