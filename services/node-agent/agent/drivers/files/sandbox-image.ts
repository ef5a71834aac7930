// containerd's configuration names the pause image, and only the node's own kubeadm knows that image's tag.

import { statSync } from "node:fs";
import type { HostProfileSpec } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { findProgram, run } from "../../../../../libs/base/programs.js";
import { SERVICE_SLOTS } from "../../../../../libs/model/profile/slots.js";
import { CONTAINER_SETTING, OWN_FILE_HEADER, PAUSE_TAG_MARK } from "../../../shared/managed-files.js";
import type { Driver, DriverPlan } from "../driver.js";
import type { FileStore } from "../host/file-store.js";

/** Resolves to the pause image's tag for a Kubernetes version, or to undefined while kubeadm is not installed. */
export type PauseTagSource = (version: string) => Promise<string | undefined>;

const CONFIG = SERVICE_SLOTS.containerRuntime.path;
const PAUSE_IMAGE = /\/pause:([\w.-]+)/;

/** Asks kubeadm once, and again only when the program has been replaced. */
export function kubeadmPauseTag(): PauseTagSource {
  let known: Readonly<{ changedAtMs: number; tag: string }> | undefined;
  return async (version) => {
    const program = findProgram("kubeadm");
    if (program === undefined) return undefined;
    const changedAtMs = statSync(program).ctimeMs;
    if (known?.changedAtMs === changedAtMs) return known.tag;

    // Without a version, kubeadm would ask the internet for the latest.
    const images = await run([program, "config", "images", "list", `--kubernetes-version=${version}`]);
    const tag = PAUSE_IMAGE.exec(images)?.[1];
    if (tag === undefined) throw new Error("it lists no such image");
    known = { changedAtMs, tag };
    return tag;
  };
}

/** Has the files driver write containerd's configuration with the tag filled in. */
export function withSandboxImage(driver: Driver, files: FileStore, askKubeadm: PauseTagSource): Driver {
  async function readConfig(): Promise<string> {
    return (await files.read(CONFIG))?.toString() ?? "";
  }

  async function tagFor({ packages: { kubeadm, kubelet } }: HostProfileSpec): Promise<string | undefined> {
    // An upgrade moves kubeadm first. The tag waits for the kubelet, so that containerd restarts on a drained node.
    if (kubeadm?.version !== kubelet?.version) {
      const written = await readConfig();
      const tag = written.startsWith(OWN_FILE_HEADER) ? PAUSE_IMAGE.exec(written)?.[1] : undefined;
      if (tag !== undefined) return tag;
    }
    return askKubeadm(kubeadm?.version ?? "");
  }

  /**
   * A node from release 0.1 runs without the setting for containers, and gets it when containerd next has to restart.
   */
  async function avoidNeedlessRestart(content: string): Promise<string> {
    const written = await readConfig();
    return written === content.replace(`${CONTAINER_SETTING}\n`, "") ? written : content;
  }

  return {
    area: driver.area,
    async plan(goal): Promise<DriverPlan> {
      const { [CONFIG]: config, ...others } = goal.state.files;
      if (!config?.content?.includes(PAUSE_TAG_MARK)) return driver.plan(goal);
      const planWith = (all: HostProfileSpec["files"]): Promise<DriverPlan> =>
        driver.plan({ ...goal, state: { ...goal.state, files: all } });

      let tag: string | undefined;
      try {
        tag = await tagFor(goal.state);
      } catch (error) {
        const plan = await planWith(others);
        const message = `kubeadm does not name its pause image: ${messageOf(error)}`;
        return { ...plan, blocked: [...(plan.blocked ?? []), { target: CONFIG, message }] };
      }

      if (tag !== undefined) {
        const content = await avoidNeedlessRestart(config.content.replace(PAUSE_TAG_MARK, tag));
        return planWith({ ...others, [CONFIG]: { ...config, content } });
      }
      const expected = [{ action: "write", target: CONFIG, detail: "once kubeadm is installed" }];
      return { ...(await planWith(others)), expected };
    },
  };
}
