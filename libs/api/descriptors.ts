import { readFileSync } from "node:fs";
import { fromBinary } from "@bufbuild/protobuf";
import { type FileDescriptorSet, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { packageFile } from "../base/package-files.js";

/** In base64. Set in the agent's bundle, which has no files beside it. */
declare const OAKUM_DESCRIPTORS: string | undefined;

/** The compiled `.proto` files, with their comments and options. */
export function readDescriptors(): FileDescriptorSet {
  const bytes =
    typeof OAKUM_DESCRIPTORS === "string"
      ? Buffer.from(OAKUM_DESCRIPTORS, "base64")
      : readFileSync(packageFile("dist/descriptors.binpb"));
  return fromBinary(FileDescriptorSetSchema, bytes);
}
