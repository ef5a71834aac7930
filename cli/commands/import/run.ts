import { UsageError } from "../../../libs/base/errors.js";
import { quote } from "../../../libs/base/text.js";
import { isName } from "../../../libs/model/manifest/field.js";
import { readSources } from "../../../libs/model/manifest/files.js";
import { formatProblem } from "../../../libs/model/manifest/source.js";
import { convert } from "../../capi/convert.js";
import type { NoteKind } from "../../capi/input-node.js";
import { printData } from "../../output/formats.js";
import { printNote } from "../../output/terminal.js";
import type { ImportCapiOptions } from "./command.js";

const HEADINGS: Readonly<Record<NoteKind, string>> = {
  leftOut: "Not carried over:",
  changed: "Changed:",
  advice: "Check before you apply:",
};

export async function importCapi({ file, provider }: ImportCapiOptions): Promise<void> {
  if (provider !== undefined && !isName(provider)) {
    throw new UsageError(
      `--provider: ${quote(provider)} is not a name: use up to 63 lower-case letters, digits and dashes`,
    );
  }
  const { manifests, findings, variables } = await convert(await readSources(file), process.env, provider);

  if (variables.length > 0) printNote(`From the environment: ${variables.join(", ")}`);
  for (const [kind, heading] of Object.entries(HEADINGS)) {
    const lines = findings.filter((finding) => finding.kind === kind).map((finding) => `  ${formatProblem(finding)}`);
    if (lines.length > 0) printNote(heading, ...lines);
  }
  if (provider)
    printNote(`The Provider ${provider} is not printed; validate and apply this together with its manifest.`);

  for (const manifest of manifests) printData(manifest, "yaml", { stream: true });
}
