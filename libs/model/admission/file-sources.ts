// Replaces the `source` and `templateSource` of a profile's files by what those files beside the manifest hold.
import { isUtf8 } from "node:buffer";
import { dirname, join, normalize } from "node:path";
import type { File, HostProfileSpec } from "../../api/index.js";
import { messageOf } from "../../base/errors.js";
import { childPath } from "../manifest/field.js";
import { MAX_RESOURCE_BYTES } from "../manifest/limits.js";
import type { MessageReader } from "../manifest/read-message.js";
import { decodeSource, formatProblem, type ManifestProblem, type Source } from "../manifest/source.js";
import { isWholeFile } from "../profile/entries.js";

/** `files` are the paths of the files that have been named, whether or not they could be read. */
export type EmbeddedSources = Readonly<{ files: string[]; problems: ManifestProblem[] }>;

type SourceField = "source" | "templateSource";

async function readNamedFile(manifest: Source, path: string): Promise<Uint8Array> {
  if (manifest.readBeside === undefined) throw new Error("needs a manifest that is a file; give the text itself here");
  if (path === "" || path.startsWith("/") || normalize(path).split("/").includes("..")) {
    throw new Error("must be a relative path at or below the manifest's folder, such as files/motd");
  }
  const bytes = await manifest.readBeside(normalize(path));
  if (bytes.length > MAX_RESOURCE_BYTES) throw new Error("is limited to 1 MiB; use downloads for a larger file");
  return bytes;
}

function embed(file: File, name: SourceField, named: Source): void {
  if (isWholeFile(file)) throw new Error(`a file has ${name} or its own text, not both`);
  const bytes = Buffer.from(named.bytes);
  if (name === "templateSource") {
    const text = decodeSource(named);
    if (typeof text !== "string") throw new Error(formatProblem(text));
    file.template = text;
  } else if (isUtf8(bytes) && !bytes.includes(0) && !bytes.toString().startsWith("\uFEFF")) {
    file.content = bytes.toString();
  } else {
    // Protobuf's decoders drop a byte order mark from text, so a file that has one is kept as bytes too.
    file.base64 = bytes.toString("base64");
  }
}

/** Changes the spec in place. `reader` has read it, and learns where the lines of each template are. */
export async function embedSources(
  spec: HostProfileSpec,
  manifest: Source,
  reader: MessageReader,
): Promise<EmbeddedSources> {
  const embedded: EmbeddedSources = { files: [], problems: [] };
  for (const [path, file] of Object.entries(spec.files)) {
    const filePath = childPath("spec.files", path);
    for (const name of ["source", "templateSource"] as const) {
      const given = file[name];
      if (given === undefined) continue;
      file[name] = undefined;
      const named = join(dirname(manifest.file), given);
      embedded.files.push(named);
      try {
        embed(file, name, { file: named, bytes: await readNamedFile(manifest, given) });
        reader.firstLines.set(`${filePath}.template`, { file: named, line: 1, column: 1 });
      } catch (error) {
        const field = childPath(filePath, name);
        const at = reader.positions.get(field) ?? { file: manifest.file, line: 1, column: 1 };
        embedded.problems.push({ at, field, message: messageOf(error) });
        reader.unreadable.push(filePath);
      }
    }
  }
  return embedded;
}
