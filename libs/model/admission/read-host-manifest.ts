// This file is in the agent's bundle, so it must not import the table of all kinds.
import { hostProfile } from "../kinds/host-profile/index.js";
import { project } from "../kinds/project/index.js";
import { secret } from "../kinds/secret/index.js";
import type { Source } from "../manifest/source.js";
import { type Manifest, readManifestOfKinds } from "./manifest-reader.js";

/** Reads the kinds that a host can apply by itself. Any other kind is left out, with a warning. */
export function readHostManifest(sources: readonly Source[]): Promise<Manifest> {
  return readManifestOfKinds({ definitions: { project, secret, hostProfile } }, sources, { partial: false });
}
