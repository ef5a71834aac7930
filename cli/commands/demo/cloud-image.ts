import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../../libs/base/errors.js";
import { withLock } from "../../../libs/base/file-lock.js";
import { cacheDir } from "../../../libs/base/folders.js";
import { run } from "../../../libs/base/programs.js";
import { printNote } from "../../output/terminal.js";

const IMAGES_URL = "https://cloud.debian.org/images/cloud/bookworm/latest/";

/** This machine's architecture, by Debian's name for it. */
export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

/** curl is used because it honours the user's proxy settings. */
function curl(args: readonly string[], signal: AbortSignal): Promise<string> {
  return run(["curl", "--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20", ...args], {
    signal,
  });
}

async function downloadAndVerify(name: string, path: string, signal: AbortSignal): Promise<void> {
  const publishedSums = await curl([`${IMAGES_URL}SHA512SUMS`], signal);
  await curl(["--output", path, IMAGES_URL + name], signal);

  const hash = createHash("sha512");
  await pipeline(createReadStream(path), hash);
  if (!publishedSums.split("\n").includes(`${hash.digest("hex")}  ${name}`)) {
    throw new Error("its checksum is not the published one");
  }
}

/** Resolves to the path of Debian's cloud image in the cache, and downloads the image first if it is not there. */
export async function ensureCloudImage(signal: AbortSignal): Promise<string> {
  const folder = join(cacheDir(), "cloud-images");
  const name = `debian-12-genericcloud-${ARCHITECTURE}.qcow2`;
  const path = join(folder, name);
  const draft = join(folder, "draft");

  await mkdir(folder, { recursive: true });
  await withLock(join(folder, "lock"), signal, async () => {
    if (existsSync(path)) return;

    printNote(`Fetching ${IMAGES_URL}${name}.`);
    try {
      await downloadAndVerify(name, draft, signal);
    } catch (cause) {
      await rm(draft, { force: true });
      signal.throwIfAborted();
      throw new Error(`cannot fetch Debian's cloud image: ${messageOf(cause)}; put a copy at ${path}`, { cause });
    }
    await rename(draft, path);
  });
  return path;
}
