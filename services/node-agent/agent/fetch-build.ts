import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { dirname } from "node:path";
import { nodeFileName } from "../../../libs/agent-package/build-names.js";
import { OWN_ARCHITECTURE } from "../../../libs/agent-package/portable-node.js";
import type { AgentBuild } from "../../../libs/api/index.js";
import { parseAddress } from "../../../libs/base/address.js";
import { sha256OfFile } from "../../../libs/base/digest.js";
import { replaceFile, unlessMissing } from "../../../libs/base/files.js";
import { SERVER_NAME } from "../../../libs/pki/identity.js";
import { buildPathOf } from "./builds.js";
import { nodePathOf } from "./node-switch.js";

export type BuildSource = Readonly<{ publicHub: string; ca: string | undefined }>;

/** `name` is the file's name on the hub, and `path` is where it goes on this host. */
type BuildFile = Readonly<{ name: string; sha256: string; path: string; mode: number }>;

async function download(
  from: BuildSource,
  { name, sha256, path, mode }: BuildFile,
  signal: AbortSignal,
): Promise<void> {
  if ((await unlessMissing(sha256OfFile(path))) === sha256) return;

  await mkdir(dirname(path), { recursive: true });
  const request = get({
    ...parseAddress(from.publicHub),
    path: `/agent/builds/${encodeURIComponent(name)}`,
    signal,
    servername: SERVER_NAME,
    ca: from.ca,
  });
  try {
    const [response] = (await once(request, "response")) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`the hub answered ${response.statusCode}`);
    // Node is about 100 MB, so it is never held in memory.
    await replaceFile(path, "", mode, async (file, draftPath) => {
      await writeFile(file, response);
      const received = await sha256OfFile(draftPath);
      if (received !== sha256) throw new Error("what came has another digest than the hub named");
    });
  } finally {
    request.destroy();
  }
}

/** Puts a build of the agent on this host, with its Node if it names one. */
export async function fetchBuild(from: BuildSource, build: AgentBuild, signal: AbortSignal): Promise<void> {
  const { version, sha256, node } = build;
  await download(from, { name: `${version}.cjs`, sha256, path: buildPathOf(build), mode: 0o600 }, signal);

  if (node === undefined) return;
  const name = nodeFileName(version, node.version, OWN_ARCHITECTURE);
  await download(from, { name, sha256: node.sha256, path: nodePathOf(node), mode: 0o755 }, signal);
}
