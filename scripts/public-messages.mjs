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
const reached = new Set(methods.flatMap(({ input, output }) => [input, output]));
// A Set's iterator also visits what is added on the way.
for (const { fields = [] } of reached) {
  for (const type of fields.flatMap((field) => field.message ?? field.enum ?? [])) reached.add(type);
}

const generatedName = ({ parent, name }) => (parent ? `${generatedName(parent)}_${name}` : name);
// Messages go out as types only, so that the code generator's functions do not become part of the interface.
const exportOf = (type) =>
  `export ${type.kind === "message" ? "type " : ""}{ ${generatedName(type)} } from "./${type.file.name}.js";\n`;
const own = [...reached].filter(({ typeName }) => typeName.startsWith("oakum."));
writeFileSync("libs/api/generated/messages.ts", own.map(exportOf).sort().join(""));
