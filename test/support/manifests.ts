import { toResource } from "../../libs/api/kinds.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";

export const resource = (kind, name, spec) =>
  JSON.stringify({ apiVersion: "oakum/v1", kind, metadata: { name }, spec });
export const profile = (spec, name = "web") => resource("HostProfile", name, spec);
export const documents = (...parts) => parts.join("\n---\n");

/** A manifest as `Apply` takes it. */
export async function resourcesOf(text) {
  const { entries } = await readManifest([{ file: "f", bytes: Buffer.from(text) }], { partial: true });
  return entries.map(toResource);
}
