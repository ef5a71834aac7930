import { Metadata } from "../../api/index.js";
import { type Entry, projectFor } from "../../api/kinds.js";
import { isLabelKey, isLabelValue, type Labels, RESERVED_LABEL_PREFIX } from "../../api/labels.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";

const LABEL_FORM = "use up to 63 letters, digits, dots, dashes and underscores, with a letter or digit at each end";

export function checkLabels(labels: Labels, field: Field): void {
  for (const [key, value] of Object.entries(labels)) {
    if (!isLabelKey(key)) field.at(key).report(`${quote(key)} is not a label key: ${LABEL_FORM}`);
    else if (!isLabelValue(value)) field.at(key).report(`${quote(value)} is not a label value: ${LABEL_FORM}`);
  }
}

/** Checks labels that a user sets, which may not have oakum's own prefix. A selector may name any label. */
export function checkOwnLabels(labels: Labels, field: Field): void {
  checkLabels(labels, field);
  for (const key of Object.keys(labels).filter((key) => key.startsWith(RESERVED_LABEL_PREFIX))) {
    field.at(key).report(`labels that start with ${RESERVED_LABEL_PREFIX} are set by oakum; choose another key`);
  }
}

/** Checks a resource's metadata, and drops the fields that a user may not set. */
export function admitMetadata({ kind, resource }: Entry, field: Field): void {
  const { name, project, labels, annotations } = resource.metadata;
  resource.metadata = Metadata.fromPartial({ name, project: projectFor(kind, project), labels, annotations });

  field.at("name").requireName(name);
  if (kind.inProject) field.at("project").requireName(resource.metadata.project);
  else if (project !== "") field.at("project").report(`a ${kind.name} is in no project; remove this`);
  checkOwnLabels(labels, field.at("labels"));
  for (const key of Object.keys(annotations).filter((key) => !isLabelKey(key))) {
    field.at("annotations", key).report(`${quote(key)} is not an annotation key: ${LABEL_FORM}`);
  }
}
