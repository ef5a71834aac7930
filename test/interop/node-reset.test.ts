// The agent resets a host with the real kubeadm, which `--rootfs` confines to a scratch folder.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { before, describe, test } from "node:test";
import { parse } from "yaml";
import { HostProfileSpec, NodeOperation } from "../../libs/api/index.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { MemberData } from "../../services/node-agent/agent/kubernetes/backups/member-data.js";
import {
  pruneEtcdCopies,
  pruneUpgradeCopies,
} from "../../services/node-agent/agent/kubernetes/kubeadm/upgrade-copies.js";
import { reset } from "../../services/node-agent/agent/kubernetes/steps/leave.js";
import { kubernetesPrograms } from "../kubernetes/binaries.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const SECRET = "the password of the database";
const DAY_MS = 86_400_000;

function findObstacle() {
  if (process.getuid() !== 0) return "only root can confine kubeadm";
  if (!findProgram("micromamba")) return "there is no micromamba to fetch kubeadm with";
  return undefined;
}

/** The copies that `kubeadm upgrade` leaves behind, under the names that it gives them. */
const UPGRADE_COPIES = {
  "/etc/kubernetes/tmp/kubeadm-backup-etcd-2030-01-02-03-04-05/etcd/member/snap/db": SECRET,
  "/etc/kubernetes/tmp/kubeadm-backup-manifests-2030-01-02-03-04-05/etcd.yaml": "",
  "/etc/kubernetes/tmp/kubeadm-kubelet-config123/config.yaml": "",
};

/** A folder for stand-in programs, which comes first on the PATH. */
const bin = scratch();

/** A folder that stands for a host's root. */
class ScratchHost {
  root = scratch();
  at = (path) => join(this.root, path);
  places = {
    folder: this.at("/etc/kubernetes"),
    stateDir: this.at("/var/lib/oakum-agent/kubernetes"),
    cniFolder: this.at("/etc/cni/net.d"),
    kubeadm: `kubeadm-in-${basename(this.root)}`,
  };

  put(files, ageMs = 0) {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(this.at(path)), { recursive: true });
      writeFileSync(this.at(path), content);
      const time = new Date(Date.now() - ageMs);
      utimesSync(this.at(path), time, time);
    }
  }

  filesIn(folder) {
    const names = readdirSync(this.at(folder), { recursive: true });
    return names.filter((name) => statSync(join(this.at(folder), name)).isFile()).sort();
  }

  filesWithSecret = () => this.filesIn("/").filter((path) => readFileSync(this.at(path), "utf8").includes(SECRET));

  /** Installs a kubeadm that is confined to this host. `afterwards` is a shell command that runs when it has ended. */
  useKubeadm(program, afterwards = "") {
    const script = `#!/bin/sh\n'${program}' --rootfs='${this.root}' "$@" || exit\n${afterwards}\n`;
    writeFileSync(join(bin, this.places.kubeadm), script, { mode: 0o755 });
  }

  reset(fields, declaredPaths = []) {
    const files = Object.fromEntries(declaredPaths.map((path) => [this.at(path), {}]));
    return reset({
      places: this.places,
      state: HostProfileSpec.fromPartial({ files }),
      operation: NodeOperation.fromPartial({ clusterUid: "uid", ...fields }),
      proxyEnvironment: {},
      signal: AbortSignal.timeout(300_000),
    });
  }
}

describe("a host that is given back", unless(findObstacle()), () => {
  let kubeadm;

  before(async () => {
    kubeadm = join(await kubernetesPrograms("1.34.3"), "kubeadm");
    // These scripts replace systemd, which would start kubeadm as a unit of this machine.
    writeFileSync(join(bin, "systemctl"), "#!/bin/sh\necho inactive\n", { mode: 0o755 });
    writeFileSync(join(bin, "systemd-run"), '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\nshift\nexec "$@" >&2\n', {
      mode: 0o755,
    });
    process.env.PATH = `${bin}:${process.env.PATH}`;
  });

  /** Resolves to a node that joined a day ago, and has been upgraded and restored since. */
  async function controlPlaneHost() {
    const host = new ScratchHost();
    host.useKubeadm(kubeadm);
    const apiVersion = "kubeadm.k8s.io/v1beta4";
    const documents = [
      {
        apiVersion,
        kind: "InitConfiguration",
        localAPIEndpoint: { advertiseAddress: "192.0.2.1" },
        nodeRegistration: { name: "a", criSocket: "unix:///none" },
      },
      { apiVersion, kind: "ClusterConfiguration", kubernetesVersion: "v1.34.3" },
    ];
    host.put({ "/kubeadm.yaml": documents.map((document) => JSON.stringify(document)).join("\n---\n") });
    await run([host.places.kubeadm, "init", "phase", "etcd", "local", "--config=/kubeadm.yaml"]);

    // The log gets a disk of its own, and the agent, which is not confined, needs the paths from outside.
    const manifest = parse(readFileSync(host.at("/etc/kubernetes/manifests/etcd.yaml"), "utf8"));
    manifest.spec.containers[0].command.push("--wal-dir=/fast/wal");
    manifest.spec.containers[0].volumeMounts.push({ name: "fast", mountPath: "/fast" });
    manifest.spec.volumes.push({ name: "fast", hostPath: { path: "/mnt/fast" } });
    for (const { hostPath } of manifest.spec.volumes) hostPath.path = host.at(hostPath.path);

    host.put({ "/etc/cni/net.d/87-podman-bridge.conflist": "" }, 2 * DAY_MS);
    host.put({ "/etc/kubernetes/pki/ca.crt": "", "/etc/kubernetes/kubelet.conf": "" }, DAY_MS);
    host.put({
      ...UPGRADE_COPIES,
      "/etc/kubernetes/manifests/etcd.yaml": JSON.stringify(manifest),
      "/var/lib/etcd/member/snap/db": SECRET,
      "/mnt/fast/wal/0.wal": SECRET,
      "/mnt/fast/other": "",
      "/etc/cni/net.d/05-cilium.conflist": "",
      "/etc/cni/net.d/10-oakum.conflist": "",
      "/etc/cni/net.d/90-declared.conflist": "",
      "/etc/cni/net.d/multus.d/multus.kubeconfig": SECRET,
    });

    async function restoreSnapshot(folder) {
      mkdirSync(join(folder, "member"));
      writeFileSync(join(folder, "member/db"), SECRET);
      return folder;
    }

    const finished = new MemberData(host.at("/var/lib/etcd"), "a1");
    await finished.prepare(restoreSnapshot);
    await finished.swap();
    await finished.clearAway();
    await new MemberData(host.at("/var/lib/etcd"), "a2").prepare(restoreSnapshot);
    return host;
  }

  test("keeps no copy of etcd and no file of the cluster's pod network, and keeps what was there before", async () => {
    const host = await controlPlaneHost();
    host.put({ "/var/lib/oakum-agent/kubernetes/begun": "uid" }, DAY_MS);
    await host.reset({}, ["/etc/cni/net.d/90-declared.conflist"]);
    assert.deepEqual(host.filesWithSecret(), []);
    assert.deepEqual(host.filesIn("/etc/kubernetes"), []);
    assert.deepEqual(host.filesIn("/var/lib"), []);
    assert.deepEqual(host.filesIn("/mnt"), ["fast/other"]);
    assert.deepEqual(host.filesIn("/etc/cni/net.d"), [
      "10-oakum.conflist",
      "87-podman-bridge.conflist",
      "90-declared.conflist",
    ]);
  });

  test("keeps no copy of etcd if it was adopted, and its reset was cut short right after kubeadm", async () => {
    const host = await controlPlaneHost();
    host.useKubeadm(kubeadm, "exit 1");
    await assert.rejects(host.reset({ force: true }), /kubeadm reset failed/);
    // This is what kubeadm itself leaves.
    assert.deepEqual(host.filesIn("/etc/kubernetes/manifests"), []);
    assert.equal(host.filesIn("/etc/kubernetes/tmp").length, 3);
    assert.ok(host.filesIn("/etc/cni/net.d").includes("05-cilium.conflist"));

    host.useKubeadm(kubeadm);
    await host.reset({ force: true });
    assert.deepEqual(host.filesWithSecret(), []);
    assert.deepEqual(host.filesIn("/etc/cni/net.d"), ["10-oakum.conflist", "87-podman-bridge.conflist"]);
  });

  test("is left as it is if it is a node of another cluster", async () => {
    const host = await controlPlaneHost();
    const files = host.filesIn("/");
    await host.reset({});
    assert.deepEqual(host.filesIn("/"), files);
  });
});

test("on a running node, only kubeadm's own copies are pruned", async () => {
  const host = new ScratchHost();
  await pruneUpgradeCopies(host.places);
  host.put({ ...UPGRADE_COPIES, "/etc/kubernetes/tmp/notes": "" });
  await pruneEtcdCopies(host.places);
  assert.deepEqual(host.filesWithSecret(), []);
  assert.equal(host.filesIn("/etc/kubernetes/tmp").length, 3);
  await pruneUpgradeCopies(host.places);
  assert.deepEqual(readdirSync(host.at("/etc/kubernetes/tmp")), ["notes"]);
});
