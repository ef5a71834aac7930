import { readFileSync } from "node:fs";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { type FileDescriptorSet, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { sha256 } from "../base/digest.js";
import { packageFile } from "../base/package-files.js";

/** The descriptors in base64. The build defines this only in the agent's bundle, which has no files beside it. */
declare const OAKUM_DESCRIPTORS: string | undefined;

/** Reads the compiled `.proto` files, with their comments and options. */
export function readDescriptors(): FileDescriptorSet {
  const bytes =
    typeof OAKUM_DESCRIPTORS === "string"
      ? Buffer.from(OAKUM_DESCRIPTORS, "base64")
      : readFileSync(packageFile("dist/descriptors.binpb"));
  return fromBinary(FileDescriptorSetSchema, bytes);
}

let digest: string | undefined;

/** Returns a digest that is equal for two releases whose messages have the same fields. */
export function modelDigest(): string {
  digest ??= sha256(toBinary(FileDescriptorSetSchema, withoutComments(readDescriptors()))).slice(0, 16);
  return digest;
}

function withoutComments(descriptors: FileDescriptorSet): FileDescriptorSet {
  return { ...descriptors, file: descriptors.file.map(({ sourceCodeInfo: _, ...file }) => file) };
}
