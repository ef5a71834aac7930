// The repositories of Kubernetes against real apt and dnf, with empty packages.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { build } from "esbuild";
import { packageFile } from "../../libs/base/package-files.js";
import { kubernetesRepository } from "../../libs/model/kubernetes/package-sources.js";
import { startHostWithoutAgent } from "../hosts/agent.js";
import { buildRepository } from "../kubernetes/packages.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { Signer } from "../support/repository.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

const NAMES = ["kubeadm", "kubectl", "kubelet"];
const VERSIONS = ["1.32.3", "1.33.4"];

/** A program that runs one of the agent's steps: the check of a version if it is given one, and else a release. */
const STEP_PROGRAM = `
import { HostProfileSpec } from "./libs/api/index.js";
import { withOwnHost } from "./services/node-agent/agent/own-host.js";
import { checkPackages } from "./services/node-agent/agent/kubernetes/steps/check-packages.js";
import { restoreUpstreamSources } from "./services/node-agent/agent/kubernetes/steps/upstream-sources.js";
const [spec, version] = process.argv.slice(2);
const context = { state: HostProfileSpec.fromPartial(JSON.parse(spec)), operation: { version }, proxyEnvironment: {} };
withOwnHost((system) => (version ? checkPackages : restoreUpstreamSources)({ ...context, system }))
  .then((output) => console.log(output ?? "found"), ({ message }) => console.log(message));`;

/** Makes the host look like Rocky Linux, and publishes the packages as signed rpms. */
const AS_ROCKY = `
mkdir -p /etc/yum.repos.d /etc/rpm /etc/dnf/vars /etc/dnf/plugins; echo '%_dbpath /var/lib/rpm' > /etc/rpm/macros; rpm --initdb
rm /etc/os-release /var/lib/oakum-agent/*.json; printf 'ID="rocky"\\nID_LIKE="rhel"\\n' > /etc/os-release
echo 9 > /etc/dnf/vars/releasever; touch /etc/dnf/plugins/versionlock.list
printf '[main]\\nenabled=1\\nlocklist=/etc/dnf/plugins/versionlock.list\\n' > /etc/dnf/plugins/versionlock.conf
printf '[main]\\nenabled=0\\n[createrepo]\\nenabled=0\\n' > /etc/dnf/plugins/local.conf
gpg --batch --passphrase= --quick-generate-key Packager rsa2048 sign never
for version in ${VERSIONS.join(" ")}; do
  folder=/srv/k/core:/stable:/v\${version%.*}/rpm
  for name in ${NAMES.join(" ")}; do
    printf 'Name: %s\\nVersion: %s\\nRelease: 150500.1.1\\nSummary: t\\nLicense: none\\nBuildArch: noarch\\n%%description\\nt\\n%%files\\n' $name $version > /tmp/t.spec
    rpmbuild -bb --quiet --define "_rpmdir $folder" /tmp/t.spec
  done
  rpmsign --addsign --define '__gpg /usr/bin/gpg' --define '_gpg_name Packager' $folder/noarch/*.rpm
  createrepo_c --quiet $folder; gpg --armor --export > $folder/repodata/repomd.xml.key
done`;

describe("the repositories of Kubernetes", await withRealHosts("gpg", "gnupg"), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  let local;

  before(async () => {
    ({ host, local } = await startHostWithoutAgent(lab));
    const signer = await new Signer().make();
    const folder = scratch();
    for (const version of VERSIONS) {
      const packages = NAMES.map((name) => ({ name, version: `${version}-1.1` }));
      await buildRepository(join(folder, `core:/stable:/v${version.slice(0, 4)}/deb`), packages, signer);
    }

    await build({
      bundle: true,
      platform: "node",
      outfile: join(folder, "step.cjs"),
      stdin: { contents: STEP_PROGRAM, resolveDir: packageFile("dist") },
      define: { OAKUM_RELEASE: '"0.0.0"', "import.meta.url": '""' },
    });
    cpSync(folder, await host.outside("/srv/k"), { recursive: true });
    await host.sh("chmod -R a+rX /srv/k");
  });
  after(() => lab.stop());

  for (const [format, folder, listHolds] of [
    ["deb", "/etc/apt/sources.list.d", "apt-mark showhold"],
    ["rpm", "/etc/yum.repos.d", "grep ^kube /etc/dnf/plugins/versionlock.list"],
  ]) {
    function stateAt(version, more) {
      const { url, suite, keyUrl } = kubernetesRepository({ url: "file:///srv/k" }, version, format);
      return {
        repositories: { [`kubernetes-${version.slice(0, 4)}`]: { url, suite, keyUrl, ...more } },
        packages: Object.fromEntries(NAMES.map((name) => [name, { version }])),
      };
    }
    const runStep = (state, ...version) =>
      host.run(["/usr/lib/oakum-agent/node", "/srv/k/step.cjs", JSON.stringify(state), ...version]);
    const sources = () => host.sh(`cd ${folder}; ls *kubernetes* || true`);

    test(`${format}: the key is fetched from beside the repository, and refused if it is not the one named`, async () => {
      if (format === "rpm") {
        await host.install("dnf", "dnf-plugins-core", "rpm", "createrepo-c", "gnupg", "curl");
        await host.sh(AS_ROCKY);
      }
      const { stderr } = await local.run("apply", profile(stateAt("1.32.3", { keyFingerprint: "A".repeat(40) })));
      assert.match(stderr, /is refused: it is the key \w{40}, not A{40}/);
      assert.equal(await sources(), "");
      await local.apply(stateAt("1.32.3"));
      assert.deepEqual(await local.plan(stateAt("1.32.3")), []);
    });

    test(`${format}: a check finds the next minor, or says what is missing, and adds no source`, async () => {
      const state = stateAt("1.32.3");
      assert.equal(await runStep(state, "1.33.4"), "found");
      assert.match(await runStep(state, "1.33.9"), /version 1.33.9 is not in .* they have 1.33.4-/);
      assert.match(await runStep(state, "1.34.0"), /cannot fetch file:.*v1.34/);
      assert.match(await sources(), /^oakum-kubernetes-1.32.\w+$/);
      await local.apply(stateAt("1.33.4"));
      assert.match(await sources(), /^oakum-kubernetes-1.33.\w+$/);
    });

    test(`${format}: a released node keeps a source that works, and its holds`, async () => {
      for (let repeat = 0; repeat < 2; repeat++)
        assert.match(await runStep(stateAt("1.33.4")), /the mirror stays in use/);
      await local.apply(stateAt("1.33.4"));
      await local.apply({});
      assert.match(await sources(), /^kubernetes.(list|repo)$/);
      assert.equal(await host.sh(`${listHolds} | wc -l`), "3");
      const query = "dnf -q repoquery --disableexcludes=kubernetes kubeadm";
      const offered = format === "deb" ? "apt-get update -qq --error-on=any; apt-cache madison kubeadm" : query;
      assert.match(await host.sh(offered), /1\.33\.4/);
    });
  }
});
