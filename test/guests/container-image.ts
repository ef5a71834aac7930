// An image for LXD and Incus, with cloud-init and without curl.
import { mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { cached } from "../support/tool-cache.js";
import { containerRoot, copyAsCloudImage, writeFiles } from "./roots.js";

const REPOSITORY = "/srv/packages";
/** What an instance installs when it enrols, and one package for a profile. */
const OFFERED_PACKAGES = ["curl", "nftables", "hello"];

/** The daemon fills in these templates when it makes an instance, and so hands cloud-init its settings. */
const SEED_TEMPLATES = {
  "meta-data": "instance-id: {{ instance.name }}\nlocal-hostname: {{ instance.name }}\n",
  "user-data": '{{ config_get("cloud-init.user-data", "#cloud-config")|safe }}\n',
  "network-config": `{{ config_get("cloud-init.network-config", "{version: 2, ethernets: {eth0: {dhcp4: true}}}")|safe }}\n`,
};

function metadata() {
  const templates = Object.keys(SEED_TEMPLATES).map((name) => [
    `/var/lib/cloud/seed/nocloud/${name}`,
    { when: ["create"], template: name },
  ]);
  return JSON.stringify({ architecture: "x86_64", creation_date: 1, templates: Object.fromEntries(templates) });
}

/** A guest has no way out, so the image carries a repository with the packages that it will ask for. */
async function addRepository(source, root) {
  const folder = join(root, REPOSITORY);
  const lists = join(folder, "lists");
  for (const parent of [folder, lists]) mkdirSync(join(parent, "partial"), { recursive: true });
  const apt = [
    "apt-get",
    `-oDir=${source}`,
    `-oDir::State::Lists=${lists}`,
    `-oDir::Cache=${lists}`,
    `-oDir::Cache::Archives=${folder}`,
    "-oAPT::Sandbox::User=root",
  ];
  await run([...apt, "update"]);
  await run([...apt, "install", "--yes", "--download-only", "--no-install-recommends", ...OFFERED_PACKAGES]);
  rmSync(lists, { recursive: true });
  // apt escapes the colon of an epoch in a file's name, and would escape it once more when it asks for the file.
  for (const name of readdirSync(folder)) renameSync(join(folder, name), join(folder, name.replace("%3a", ".")));

  writeFiles(root, {
    [`${REPOSITORY}/Packages`]: await run(["apt-ftparchive", "packages", "."], { cwd: folder }),
    "/etc/apt/sources.list": `deb [trusted=yes] file:${REPOSITORY} ./\n`,
  });
}

/** Resolves to a folder with the file `image.tar`. */
export async function containerImage() {
  const source = await containerRoot();
  return cached(`lxd-image-${basename(source)}`, async (draft) => {
    const content = join(draft, "content");
    mkdirSync(content, { recursive: true });
    await copyAsCloudImage(source, join(content, "rootfs"));
    await addRepository(source, join(content, "rootfs"));
    writeFiles(content, { "metadata.yaml": metadata() });
    writeFiles(join(content, "templates"), SEED_TEMPLATES);
    await run(["tar", "--create", "--numeric-owner", "--file=../image.tar", "metadata.yaml", "templates", "rootfs"], {
      cwd: content,
    });
    rmSync(content, { recursive: true });
  });
}
