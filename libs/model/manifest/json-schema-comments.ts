import type { DescriptorProto, EnumDescriptorProto } from "@bufbuild/protobuf/wkt";
import { readDescriptors } from "../../api/descriptors.js";

/** Field numbers in descriptor.proto, of which a comment's path is made. */
const PATH = { fileMessage: 4, fileEnum: 5, field: 2, nestedMessage: 3, nestedEnum: 4, enumValue: 2 } as const;

/** The comment on each message, field and enum value, by its full name, with fields spelt as manifests spell them. */
export function readComments(): ReadonlyMap<string, string> {
  const comments = new Map<string, string>();
  const spellings = new Map<string, string>();
  for (const file of readDescriptors().file) {
    const byPath = new Map(file.sourceCodeInfo?.location.map((place) => [place.path.join(), place.leadingComments]));
    const note = (name: string, path: readonly number[]): void => {
      comments.set(name, (byPath.get(path.join()) ?? "").trim().replace(/\s*\n\s*/g, " "));
    };
    const noteEnums = (enums: readonly EnumDescriptorProto[], scope: string, path: readonly number[]): void => {
      for (const [index, { name, value: values }] of enums.entries())
        for (const [place, value] of values.entries())
          note(`${scope}.${name}.${value.name}`, [...path, index, PATH.enumValue, place]);
    };
    const noteMessages = (messages: readonly DescriptorProto[], scope: string, path: readonly number[]): void => {
      for (const [index, message] of messages.entries()) {
        const name = `${scope}.${message.name}`;
        const own = [...path, index];
        note(name, own);
        for (const [place, field] of message.field.entries()) {
          note(`${name}.${field.name}`, [...own, PATH.field, place]);
          spellings.set(field.name, field.jsonName);
        }
        noteMessages(message.nestedType, name, [...own, PATH.nestedMessage]);
        noteEnums(message.enumType, name, [...own, PATH.nestedEnum]);
      }
    };
    noteMessages(file.messageType, file.package, [PATH.fileMessage]);
    noteEnums(file.enumType, file.package, [PATH.fileEnum]);
  }
  const respell = (code: string): string => code.replace(/\w+/g, (word) => spellings.get(word) ?? word);
  return new Map([...comments].map(([name, text]) => [name, text.replace(/`[^`]*`/g, respell)]));
}
