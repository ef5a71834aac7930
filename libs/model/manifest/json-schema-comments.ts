import type { DescriptorProto, EnumDescriptorProto, FieldDescriptorProto } from "@bufbuild/protobuf/wkt";
import { readDescriptors } from "../../api/descriptors.js";

/** The field numbers in descriptor.proto of which the path of a comment is made. */
const PATH = { fileMessage: 4, fileEnum: 5, field: 2, nestedMessage: 3, nestedEnum: 4, enumValue: 2 } as const;

/** A message, a field or an enum value, with its full name and its path in the descriptor of its file. */
type ProtoElement = Readonly<{ name: string; path: readonly number[]; field?: FieldDescriptorProto }>;

function* enumValuesIn(enums: readonly EnumDescriptorProto[], scope: string, path: number[]): Generator<ProtoElement> {
  for (const [enumIndex, { name, value: values }] of enums.entries()) {
    for (const [valueIndex, value] of values.entries()) {
      yield { name: `${scope}.${name}.${value.name}`, path: [...path, enumIndex, PATH.enumValue, valueIndex] };
    }
  }
}

function* elementsIn(messages: readonly DescriptorProto[], scope: string, path: number[]): Generator<ProtoElement> {
  for (const [messageIndex, message] of messages.entries()) {
    const name = `${scope}.${message.name}`;
    const messagePath = [...path, messageIndex];
    yield { name, path: messagePath };
    for (const [fieldIndex, field] of message.field.entries()) {
      yield { name: `${name}.${field.name}`, path: [...messagePath, PATH.field, fieldIndex], field };
    }
    yield* elementsIn(message.nestedType, name, [...messagePath, PATH.nestedMessage]);
    yield* enumValuesIn(message.enumType, name, [...messagePath, PATH.nestedEnum]);
  }
}

/**
 * Returns the comment on each message, field and enum value, by its full name. Field names in backticks are
 * changed to the camel case that manifests use.
 */
export function readComments(): ReadonlyMap<string, string> {
  const comments = new Map<string, string>();
  const manifestNames = new Map<string, string>();
  for (const file of readDescriptors().file) {
    const locations = file.sourceCodeInfo?.location ?? [];
    const commentsByPath = new Map(locations.map(({ path, leadingComments }) => [path.join(), leadingComments]));
    const elements = [
      ...elementsIn(file.messageType, file.package, [PATH.fileMessage]),
      ...enumValuesIn(file.enumType, file.package, [PATH.fileEnum]),
    ];
    for (const { name, path, field } of elements) {
      const comment = commentsByPath.get(path.join()) ?? "";
      comments.set(name, comment.trim().replace(/\s*\n\s*/g, " "));
      if (field) manifestNames.set(field.name, field.jsonName);
    }
  }

  const respell = (code: string): string => code.replace(/\w+/g, (word) => manifestNames.get(word) ?? word);
  return new Map([...comments].map(([name, text]) => [name, text.replace(/`[^`]*`/g, respell)]));
}
