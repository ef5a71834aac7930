import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../../libs/base/errors.js";
import { withLock } from "../../../libs/base/file-lock.js";
import { cacheDir } from "../../../libs/base/folders.js";
import { run } from "../../../libs/base/programs.js";
import { tell } from "../../output/terminal.js";

const IMAGES_URL = "https://cloud.debian.org/images/cloud/bookworm/latest/";

export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

async function download(name: string, path: string, signal: AbortSignal): Promise<void> {
  // curl, as it honours the user's proxy.
  const fetch = (...args: string[]): Promise<string> =>
    run(["curl", "--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20", ...args], { signal });
  const sums = await fetch(`${IMAGES_URL}SHA512SUMS`);
  await fetch("--output", path, IMAGES_URL + name);
  const hash = createHash("sha512");
  await pipeline(createReadStream(path), hash);
  if (!sums.split("\n").includes(`${hash.digest("hex")}  ${name}`))
    throw new Error("its checksum is not the published one");
}

/** Resolves to the path of Debian's cloud image, which is fetched once. */
export async function ensureCloudImage(signal: AbortSignal): Promise<string> {
  const folder = join(cacheDir(), "cloud-images");
  const name = `debian-12-genericcloud-${ARCHITECTURE}.qcow2`;
  const path = join(folder, name);
  const draft = join(folder, "draft");
  await mkdir(folder, { recursive: true });
  await withLock(join(folder, "lock"), signal, async () => {
    if (existsSync(path)) return;
    tell(`Fetching ${IMAGES_URL}${name}.`);
    try {
      await download(name, draft, signal);
    } catch (cause) {
      await rm(draft, { force: true });
      signal.throwIfAborted();
      throw new Error(`cannot fetch Debian's cloud image: ${messageOf(cause)}; put a copy at ${path}`, { cause });
    }
    await rename(draft, path);
  });
  return path;
}
