// Builders of manifests. JSON is valid YAML, so each document is written as one line of JSON.
import { toResource } from "../../libs/api/kinds.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";

export function resource(kind, name, spec) {
  return JSON.stringify({ apiVersion: "oakum/v1", kind, metadata: { name }, spec });
}

/** Moves a document that `resource` has made into a project. */
export function inProject(project, document) {
  const parsed = JSON.parse(document);
  parsed.metadata.project = project;
  return JSON.stringify(parsed);
}

export function profile(spec, name = "web") {
  return resource("HostProfile", name, spec);
}

/** Joins documents into one manifest. */
export function documents(...parts) {
  return parts.join("\n---\n");
}

/** Reads a manifest into the resources that the API's `Apply` takes. */
export async function resourcesOf(text) {
  const { entries } = await readManifest([{ file: "f", bytes: Buffer.from(text) }], { partial: true });
  return entries.map(toResource);
}
