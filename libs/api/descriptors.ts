import { readFileSync } from "node:fs";
import { fromBinary } from "@bufbuild/protobuf";
import { type FileDescriptorSet, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { packageFile } from "../base/package-files.js";

/** The compiled `.proto` files, with their comments and options. */
export function readDescriptors(): FileDescriptorSet {
  return fromBinary(FileDescriptorSetSchema, readFileSync(packageFile("dist/descriptors.binpb")));
}
