// A change freeze, as a lifecycle hook: while a file exists, no upgrade starts and no cluster is deleted.
//
//   node examples/hook-server.mjs 127.0.0.1:7500 /tmp/freeze
//
//   apiVersion: oakum/v1
//   kind: Hook
//   metadata: {name: freeze}
//   spec: {address: "127.0.0.1:7500", plaintext: true, hooks: [BeforeClusterUpgrade, BeforeClusterDelete]}
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const [address, freezeFile] = process.argv.slice(2);
const api = loadSync(fileURLToPath(new URL("../proto/oakum/hooks/v1/hooks.proto", import.meta.url)));

const unlessFrozen = (hook) => (call, reply) => {
  const frozen = existsSync(freezeFile);
  console.log(`${hook} ${call.request.cluster} ${call.request.toVersion ?? ""}: ${frozen ? "not now" : "go on"}`);
  reply(null, frozen ? { retryAfterSeconds: 5, message: readFileSync(freezeFile, "utf8").trim() } : {});
};

const server = new Server();
server.addService(api["oakum.hooks.v1.LifecycleHookService"], {
  BeforeClusterUpgrade: unlessFrozen("BeforeClusterUpgrade"),
  BeforeClusterDelete: unlessFrozen("BeforeClusterDelete"),
});
server.bindAsync(address, ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`listening on port ${port}`);
});
