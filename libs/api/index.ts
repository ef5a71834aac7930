// The generated messages and services, under one import. A new `.proto` file of these packages needs no line here.
export * from "./generated/google/protobuf/duration.js";
export * from "./generated/google/rpc/status.js";
export * from "./generated/index.oakum.common.v1.js";
export * from "./generated/index.oakum.hooks.v1.js";
export * from "./generated/index.oakum.nodeagent.v1.js";
export * from "./generated/index.oakum.provider.v1.js";
export * from "./generated/index.oakum.provisioner.v1.js";
export * from "./generated/index.oakum.system.v1.js";
export * from "./generated/index.oakum.topology.v1.js";
