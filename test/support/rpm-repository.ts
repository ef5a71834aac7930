// Small signed rpms and their repositories, built inside a host by its own rpm.

/** The command that makes the key with which the packages are signed. */
export const RPM_KEY = "gpg --batch --quiet --passphrase= --quick-generate-key Packager rsa2048 sign never";

/** `id` is `NAME VERSION-RELEASE`. `tags` are lines of the preamble, and `sections` come after the list of files. */
function specOf(id, { tags = [], sections = "", arch = "noarch" }) {
  const [, name, epoch = "0", version, release] = /^(\S+) (?:(\d+):)?(\S+)-(\S+)$/.exec(id);
  const preamble = [`Name: ${name}`, `Epoch: ${epoch}`, `Version: ${version}`, `Release: ${release}`, ...tags];
  if (arch === "noarch") preamble.push("BuildArch: noarch");
  return `${preamble.join("\n")}\nSummary: t\nLicense: none\n%description\nt\n%files\n${sections}\n`;
}

function advisoryOf(id) {
  const [name, version, release] = id.split(/ |-(?=[^- ]+$)/);
  const rpm = `<package name='${name}' epoch='0' version='${version}' release='${release}' arch='noarch'/>`;
  return `<update type='security' status='stable'><id>${name}</id><pkglist><collection>${rpm}</collection></pkglist></update>`;
}

/**
 * Builds a repository in `folder` of a host that has run RPM_KEY. Each package is `[id, options]` or only an id.
 * The options are those of `specOf`, with `unsigned`, and with `security` for one that an advisory names.
 */
export async function buildRpmRepository(host, folder, packages) {
  const entries = packages.map((entry) => (Array.isArray(entry) ? entry : [entry, {}]));
  const commands = [`mkdir -p ${folder}/signed ${folder}/unsigned`];
  for (const [index, [id, options]] of entries.entries()) {
    await host.put(`/tmp/specs/${index}.spec`, specOf(id, options));
    const destination = `${folder}/${options.unsigned ? "unsigned" : "signed"}`;
    const target = options.arch ? `--target=${options.arch}` : "";
    commands.push(`rpmbuild -bb --quiet ${target} --define '_rpmdir ${destination}' /tmp/specs/${index}.spec`);
  }
  commands.push(
    `rpmsign --addsign --define '__gpg /usr/bin/gpg' --define '_gpg_name Packager' ${folder}/signed/*/*.rpm`,
    `createrepo_c --quiet ${folder}`,
  );
  const advisories = entries.filter(([, { security }]) => security).map(([id]) => advisoryOf(id));
  if (advisories.length > 0) {
    await host.put("/tmp/updateinfo.xml", `<updates>${advisories.join("")}</updates>`);
    commands.push(`modifyrepo_c /tmp/updateinfo.xml ${folder}/repodata`);
  }
  await host.sh(commands.join("\n"));
}
