// Converts the `files` of a KubeadmConfigSpec.
import { posix } from "node:path";
import { gunzipSync } from "node:zlib";
import { MAX_RESOURCE_BYTES } from "../../libs/model/manifest/limits.js";
import { byName, type Carried, carry, type DraftFields } from "./draft.js";
import type { InputNode } from "./input-node.js";
import { whyUnfilled } from "./placeholders.js";
import { whyNotFile } from "./platform.js";

/** Decodes a file's content. It returns undefined unless the result is text. */
function decode(content: string, encoding: string | undefined): string | undefined {
  // An unfilled placeholder is passed on, so that it is reported as one.
  if (!encoding || whyUnfilled(content)) return content;
  if (!["base64", "gzip+base64"].includes(encoding) || !/^[A-Za-z0-9+/=\s]*$/.test(content)) return undefined;
  try {
    const bytes = Buffer.from(content, "base64");
    const plain = encoding === "base64" ? bytes : gunzipSync(bytes, { maxOutputLength: MAX_RESOURCE_BYTES });
    return plain.includes(0) ? undefined : new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(plain);
  } catch {
    return undefined;
  }
}

function convertFile(file: InputNode, path: string): Carried | undefined {
  const content = decode(file.at("content").text() ?? "", file.at("encoding").text());
  const reason = whyNotFile(path, content ?? "");
  if (reason) return file.leaveOut(`${path}: ${reason}`);
  if (file.at("contentFrom").exists) {
    return file.leaveOut(`${path}: comes from a Secret; declare it with a Secret of oakum's`);
  }
  if (file.at("append").take() === true) return file.leaveOut(`${path}: is appended to, and oakum writes whole files`);
  if (content === undefined || typeof file.at("content").value === "object") {
    return file.leaveOut(`${path}: its content is not text`);
  }

  const [owner, group] = file.at("owner").text()?.split(":") ?? [];
  if (owner && !/^(root|nobody|\d+)$/.test(owner)) {
    file.at("owner").addNote("advice", "the hosts must have this account; a HostProfile can declare it");
  }
  return carry(file, { content, mode: file.at("permissions").take()?.toString(), owner, group });
}

/** Returns the converted files by their paths. */
export function filesOf(files: readonly InputNode[]): DraftFields {
  return byName(
    files.map((file) => {
      const path = posix.normalize(file.at("path").text() ?? "");
      return [path, convertFile(file, path)];
    }),
  );
}
