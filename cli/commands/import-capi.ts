import { UsageError } from "../../libs/base/errors.js";
import { readSources } from "../../libs/manifest/files.js";
import { readManifest } from "../../libs/manifest/manifest.js";
import { printResource } from "../../libs/manifest/print.js";
import { convert } from "../capi/convert.js";
import { readDocuments } from "../capi/documents.js";
import type { FileOptions } from "../client/manifests.js";
import { printData } from "../output/formats.js";
import { tell } from "../output/terminal.js";

export async function importCapi({ file, provider }: FileOptions & Readonly<{ provider?: string }>): Promise<void> {
  const documents = readDocuments(await readSources(file), process.env);
  const resources = convert(documents, provider);
  if (resources.length === 0) throw new UsageError("the files have no Cluster API ClusterClass or Cluster");
  const leftOut = documents.flatMap((document) => document.leftOut());
  if (leftOut.length > 0) tell("Not carried over:", ...leftOut.map((line) => `  ${line}`));
  if (provider) tell(`The Provider ${provider} is not printed; validate and apply this together with its manifest.`);

  const text = resources.map((resource) => JSON.stringify(resource)).join("\n---\n");
  const { entries } = await readManifest([{ file: "<the result>", bytes: Buffer.from(text) }], {
    partial: provider !== undefined,
  });
  for (const entry of entries) printData({ ...printResource(entry), status: undefined }, "yaml", { stream: true });
}
