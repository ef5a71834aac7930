// Checks about text that may hold a password. None of them quotes that text.
import { type Entry, isKind, kinds } from "../../api/kinds.js";
import { entryOf } from "../../api/labels.js";
import { HIDDEN } from "../../api/redaction/hide.js";
import { cloudConfigProblem } from "../../backends/boot.js";
import type { Field } from "../manifest/field.js";
import type { World } from "../rules/world.js";

function reportHidden(value: unknown, field: Field): void {
  if (typeof value === "string" && value.includes(HIDDEN))
    field.report(`has ${HIDDEN} in place of its text, as a viewer sees it; have an operator get it, or write it out`);
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return;
  for (const [key, item] of Object.entries(value))
    reportHidden(item, field.at(Array.isArray(value) ? Number(key) : key));
}

/** Only a Secret that is being applied can be read here. A stored one is checked when a machine is started. */
async function checkCloudInitSecret(entry: Entry, root: Field, world: World): Promise<void> {
  if (!isKind(entry, kinds.secret)) return;
  const { metadata, spec } = entry.resource;
  const project =
    world.given(kinds.project, "", metadata.project) ?? (await world.stored(kinds.project, "", metadata.project));
  const used = project?.spec.instances?.cloudInitSecret;
  if (used?.name !== metadata.name) return;
  const problem = cloudConfigProblem(entryOf(spec.data, used.key) ?? "");
  if (problem)
    root.at("spec", "data", used.key).report(`is the Project's cloud-init, and is not cloud-config: ${problem}`);
}

export async function checkPrivateText(entry: Entry, root: Field, world: World): Promise<void> {
  reportHidden(entry.resource.spec, root.at("spec"));
  await checkCloudInitSecret(entry, root, world);
}
