import { toBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import type { Server } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { readDescriptors } from "../api/descriptors.js";

/** The field number of `service` in a FileDescriptorProto, with which the paths of its comments begin. */
const SERVICE_FIELD = 6;

/** Reflection lists every service that it is given, so those not served here are taken out. */
export function addReflection(server: Server, served: readonly string[]): void {
  const fileDescriptorProtos = readDescriptors().file.map((file) => {
    const all = file.service;
    file.service = all.filter((service) => served.includes(`${file.package}.${service.name}`));
    if (file.sourceCodeInfo) {
      file.sourceCodeInfo.location = file.sourceCodeInfo.location.filter(({ path }) => {
        const service = path[0] === SERVICE_FIELD ? all[path[1] ?? -1] : undefined;
        if (service) path[1] = file.service.indexOf(service);
        return path[1] !== -1;
      });
    }
    return Buffer.from(toBinary(FileDescriptorProtoSchema, file));
  });
  const definition = { all: { fileDescriptorProtos } } as unknown as ConstructorParameters<typeof ReflectionService>[0];
  new ReflectionService(definition).addToServer(server);
}
