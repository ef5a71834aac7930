// containerd's config gets the tag of the pause image that the real kubeadm names.
import assert from "node:assert/strict";
import { rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { HostProfileSpec, Presence } from "../../libs/api/index.js";
import { findProgram } from "../../libs/base/programs.js";
import { filesDriver } from "../../services/node-agent/agent/drivers/files/files.js";
import { kubeadmPauseTag, withSandboxImage } from "../../services/node-agent/agent/drivers/files/sandbox-image.js";
import { simulatedSystem } from "../../services/node-agent/agent/system/simulated-system.js";
import { containerdConfig } from "../../services/node-agent/hub/assignment/containerd-config.js";
import { kubernetesPrograms } from "../kubernetes/binaries.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const CONFIG = "/etc/containerd/config.toml";
const needsKubeadm = unless(findProgram("micromamba") ? undefined : "kubeadm is fetched with micromamba");

test(
  "containerd's pause image is the one that kubeadm names, and changes only with the kubelet's version",
  needsKubeadm,
  async () => {
    const system = await simulatedSystem("node");
    const program = join(scratch(), "kubeadm");
    process.env.PATH = `${dirname(program)}:${process.env.PATH}`;

    const disk = new Map();
    const files = {
      observe: async (path, { content }) => ({ type: "file", differs: disk.get(path) === content ? [] : ["content"] }),
      read: async (path) => disk.get(path),
      write: async (path, { content }) => disk.set(path, content),
    };
    const driver = withSandboxImage(filesDriver({ ...system, files }), files, kubeadmPauseTag());

    async function installKubeadm(version) {
      rmSync(program, { force: true });
      symlinkSync(join(await kubernetesPrograms(version), "kubeadm"), program);
    }

    /** Converges on these versions, and resolves to the pause image in containerd's config. */
    async function converge(kubeadm, kubelet, isContainer = false) {
      const state = HostProfileSpec.fromPartial({
        packages: { kubeadm: { version: kubeadm }, kubelet: { version: kubelet } },
        files: {
          [CONFIG]: {
            state: Presence.PRESENT,
            mode: "0644",
            content: containerdConfig("example.com/k8s", isContainer),
          },
        },
      });
      const { steps, blocked } = await driver.plan({ state });
      assert.deepEqual(blocked, []);
      for (const step of steps) await step.apply(steps);
      return /sandbox_image = "(.*)"/.exec(disk.get(CONFIG))?.[1];
    }

    if (!findProgram("kubeadm")) assert.equal(await converge("1.33.4", "1.33.4"), undefined);
    await installKubeadm("1.33.4");
    assert.equal(await converge("1.33.4", "1.33.4"), "example.com/k8s/pause:3.10");

    // A node in a container that release 0.1 has set up is not restarted for the setting alone.
    await converge("1.33.4", "1.33.4", true);
    assert.doesNotMatch(disk.get(CONFIG), /restrict_oom_score_adj/);

    await installKubeadm("1.34.3");
    assert.equal(await converge("1.34.3", "1.33.4"), "example.com/k8s/pause:3.10");
    assert.equal(await converge("1.34.3", "1.34.3", true), "example.com/k8s/pause:3.10.1");
    assert.match(disk.get(CONFIG), /restrict_oom_score_adj = true/);
  },
);
