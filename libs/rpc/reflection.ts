import { toBinary } from "@bufbuild/protobuf";
import { type FileDescriptorProto, FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import type { Server } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { readDescriptors } from "../api/descriptors.js";

/** The field number of `service` in a FileDescriptorProto, with which the paths of its comments begin. */
const SERVICE_FIELD = 6;

/**
 * Removes the other services from a file's descriptor. Comments refer to services by position, so they are renumbered.
 */
function keepOnlyServices(file: FileDescriptorProto, served: readonly string[]): void {
  const allServices = file.service;
  file.service = allServices.filter((service) => served.includes(`${file.package}.${service.name}`));
  if (file.sourceCodeInfo === undefined) return;

  const locations = file.sourceCodeInfo.location;
  for (const { path } of locations) {
    const service = path[0] === SERVICE_FIELD ? allServices[path[1] ?? -1] : undefined;
    if (service) path[1] = file.service.indexOf(service);
  }
  file.sourceCodeInfo.location = locations.filter(({ path }) => path[1] !== -1);
}

/** Adds gRPC reflection to a server. It lists every service that it is given, so it is given only those served here. */
export function addReflection(server: Server, served: readonly string[]): void {
  const files = readDescriptors().file;
  for (const file of files) keepOnlyServices(file, served);
  const fileDescriptorProtos = files.map((file) => Buffer.from(toBinary(FileDescriptorProtoSchema, file)));
  const definition = { all: { fileDescriptorProtos } } as unknown as ConstructorParameters<typeof ReflectionService>[0];
  new ReflectionService(definition).addToServer(server);
}
