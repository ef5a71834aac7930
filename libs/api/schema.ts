// Looks up the descriptors of messages, and the options of oakum's own that their fields carry.
import {
  createFileRegistry,
  type DescEnumValue,
  type DescField,
  type DescMessage,
  type FileRegistry,
  getOption,
} from "@bufbuild/protobuf";
import { readDescriptors } from "./descriptors.js";
import { Format } from "./index.js";

export const API_VERSION = "oakum/v1";

// Manifests write these messages as one scalar.
export const DURATION = "google.protobuf.Duration";
export const TIMESTAMP = "google.protobuf.Timestamp";
export const PORT_RANGE = "oakum.nodeagent.v1.PortRange";
/** A message that holds any YAML. */
export const VALUE = "google.protobuf.Value";
/** A message that manifests write as a plain list. */
/** The messages that a manifest may write as plain text, which stands for their `content`. */
export const WRITTEN_AS_TEXT: readonly string[] = ["oakum.nodeagent.v1.Block", "oakum.nodeagent.v1.Line"];

export const TEXT_LIST = "oakum.common.v1.TextList";

let loaded: FileRegistry | undefined;

function registry(): FileRegistry {
  loaded ??= createFileRegistry(readDescriptors());
  return loaded;
}

/** Options are cached, because the library decodes one each time that it is read. */
const options = new Map<DescField | DescEnumValue, Record<string, unknown>>();

function option(holder: DescField | DescEnumValue, name: string): unknown {
  const known = options.get(holder) ?? {};
  options.set(holder, known);
  known[name] ??= readOption(holder, name);
  return known[name];
}

function readOption(holder: DescField | DescEnumValue, name: string): unknown {
  const extension = registry().getExtension(`oakum.common.v1.${name}`);
  if (extension === undefined) throw new Error(`the option ${name} is not in the descriptors; run npm run build`);
  return getOption(holder, extension);
}

export function describeMessage(typeName: string): DescMessage {
  const message = registry().getMessage(typeName);
  if (message === undefined) throw new Error(`${typeName} is not in the descriptors; run npm run build`);
  return message;
}

export const isSize = (field: DescField): boolean => option(field, "format") === Format.SIZE;
export const isOutputOnly = (field: DescField): boolean => option(field, "output_only") === true;
export const mustNotBeEmpty = (field: DescField): boolean => option(field, "not_empty") === true;

/** Returns the word that manifests use for an enum value. */
export function spellingOf(value: DescEnumValue): string {
  return String(option(value, "spelling")) || value.localName.toLowerCase();
}
