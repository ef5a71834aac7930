// Writes the module `oakum/messages`: the messages and enums that the client's four services can send or receive.
import { readFileSync, writeFileSync } from "node:fs";
import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";

const SERVICES = [
  "oakum.system.v1.SystemService",
  "oakum.topology.v1.TopologyService",
  "oakum.provisioner.v1.ProvisionerService",
  "oakum.nodeagent.v1.NodeAgentService",
];

const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync("dist/descriptors.binpb")));
const methods = SERVICES.flatMap((name) => registry.getService(name).methods);
const reachableTypes = new Set(methods.flatMap(({ input, output }) => [input, output]));
// A Set's iterator also visits the items that the loop adds, so this finds nested types at any depth.
for (const { fields = [] } of reachableTypes) {
  for (const type of fields.flatMap((field) => field.message ?? field.enum ?? [])) reachableTypes.add(type);
}

const generatedName = ({ parent, name }) => (parent ? `${generatedName(parent)}_${name}` : name);
// Messages are exported as types only, so that the code generator's functions do not become part of the interface.
const exportOf = (type) =>
  `export ${type.kind === "message" ? "type " : ""}{ ${generatedName(type)} } from "./${type.file.name}.js";\n`;
const oakumTypes = [...reachableTypes].filter(({ typeName }) => typeName.startsWith("oakum."));
writeFileSync("libs/api/generated/messages.ts", oakumTypes.map(exportOf).sort().join(""));
