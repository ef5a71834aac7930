import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { open, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../../libs/base/errors.js";
import { readText, replaceFile } from "../../../../libs/base/files.js";
import { lastLines, run, searchPath, tryRun } from "../../../../libs/base/programs.js";
import { sleep, withDeadline } from "../../../../libs/base/waiting.js";
import { cgroupsFor, makeCgroups, removeCgroups, spawnInside } from "./cgroups.js";
import type { Lab, LabHost } from "./lab.js";
import { BRIDGE } from "./network.js";
import { nodeOptions } from "./node-support.js";

/** How systemd-nspawn exits when the host has asked for a reboot. */
const REBOOT_EXIT_CODE = 133;
/** Whatever systemd-nspawn refuses, it refuses at once. A host that has run for this long counts as booted. */
const BOOTED_AFTER_MS = 700;
const RETRY_DELAY_MS = 5_000;

/** Ends whatever is left of a running host, even if an earlier keeper started it. The host's files are kept. */
export async function clearContainer(lab: Lab, id: string): Promise<void> {
  await removeCgroups(await lab.cgroupsOf(id));
  await tryRun(["umount", lab.hostPath(id, "root")]);
  await rm(lab.hostPath(id, "booted"), { force: true });
}

/** Mounts a host's root, which is an overlay of its own files on the base image. */
async function mountRoot(hostFolder: string, { hasLayer }: LabHost): Promise<void> {
  if (hasLayer && !existsSync(join(hostFolder, "layer"))) throw new Error("the host's layer is gone; put it back");
  // The paths are relative, because a comma or a colon in the data folder's path would split the options.
  const options = `lowerdir=${hasLayer ? "layer:base" : "base"},upperdir=upper,workdir=work`;
  await run(["mount", "-t", "overlay", "-o", options, "overlay", "root"], { cwd: hostFolder });
}

function nspawnArguments(id: string, host: LabHost, hostFolder: string): string[] {
  return [
    "--boot",
    "--directory=root",
    `--machine=h${id.slice(-11)}`,
    `--hostname=${host.hostname}`,
    // These four keep nspawn away from the machine's own systemd, if it has one.
    "--register=no",
    "--keep-unit",
    "--settings=no",
    "--link-journal=no",
    `--network-bridge=${BRIDGE}`,
    "--resolv-conf=off",
    "--timezone=off",
    "--console=read-only",
    ...nodeOptions(hostFolder),
  ];
}

/** Boots a host and waits for it to end. Resolves to nspawn's exit code, or to undefined if the signal aborts first. */
async function boot(lab: Lab, id: string, host: LabHost, signal: AbortSignal): Promise<number | undefined> {
  const cwd = lab.hostPath(id);
  await mountRoot(cwd, host);
  const cgroups = cgroupsFor(id);
  await replaceFile(lab.hostPath(id, "cgroups.json"), JSON.stringify(cgroups));
  await makeCgroups(cgroups, host);

  const args = nspawnArguments(id, host, cwd);
  const log = await open(lab.hostPath(id, "console.log"), "w", 0o600);
  try {
    const env = { PATH: searchPath() };
    const child = spawnInside(cgroups, () =>
      spawn("systemd-nspawn", args, { cwd, env, stdio: ["ignore", log.fd, log.fd] }),
    );
    return await withDeadline(signal, Number.POSITIVE_INFINITY, async (ended) => {
      const exited = once(child, "exit", { signal: ended }).then(([code]: (number | null)[]) => code ?? 1);
      const earlyExitCode = await Promise.race([exited, sleep(BOOTED_AFTER_MS, ended)]);
      if (earlyExitCode === undefined) {
        await rm(lab.hostPath(id, "failure"), { force: true });
        await writeFile(lab.hostPath(id, "booted"), "");
      }
      return exited;
    });
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  } finally {
    await log.close();
  }
}

/** Keeps one host running until the signal aborts. One that reboots, halts or crashes is booted again. */
export async function keepContainer(lab: Lab, id: string, host: LabHost, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      await clearContainer(lab, id);
      const code = await boot(lab, id, host, signal);
      if (code === undefined || code === REBOOT_EXIT_CODE) continue;
      const consoleLog = await readText(lab.hostPath(id, "console.log"));
      throw new Error(`systemd-nspawn exited with ${code}: ${lastLines(consoleLog ?? "", 3)}`);
    } catch (error) {
      await writeFile(lab.hostPath(id, "failure"), messageOf(error)).catch(() => undefined);
      await sleep(RETRY_DELAY_MS, signal);
    }
  }
}
