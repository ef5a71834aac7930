// Protobuf drops the fields that a reader does not know. In a manifest from a newer client, that would store less
// than was declared, and report success.
import type { DescMessage } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { describeMessage } from "../api/schema.js";
import { failedPrecondition } from "./errors.js";
import type { Method } from "./methods.js";

/** The methods that take manifests, with the types of their requests. */
const CHECKED = new Map([
  ["/oakum.system.v1.SystemService/Apply", "oakum.system.v1.ApplyRequest"],
  ["/oakum.system.v1.SystemService/Plan", "oakum.system.v1.PlanRequest"],
]);

const bytesOfRequests = new WeakMap<object, Buffer>();

/** Returns the method with a decoder that keeps the bytes of each request, if its requests are to be checked. */
export function keepingRequestBytes(method: Method): Method {
  if (!CHECKED.has(method.path)) return method;
  function requestDeserialize(bytes: Buffer): unknown {
    const request = method.requestDeserialize(bytes) as object;
    bytesOfRequests.set(request, bytes);
    return request;
  }
  return { ...method, requestDeserialize };
}

/** The field number of the value in an entry of a map. */
const MAP_VALUE = 2;

/** Yields the fields of an encoded message. Only a field that could itself be a message comes with its bytes. */
function* fieldsIn(message: Uint8Array): Generator<Readonly<{ number: number; bytes?: Uint8Array }>> {
  const reader = new BinaryReader(message);
  while (reader.pos < reader.len) {
    const [number, wireType] = reader.tag();
    if (wireType === WireType.LengthDelimited) {
      yield { number, bytes: reader.bytes() };
    } else {
      reader.skip(wireType, number);
      yield { number };
    }
  }
}

/**
 * Returns the names of the fields that lead to the first message with an unknown field. It decodes no values, because a
 * request can be large.
 */
function findUnknown(type: DescMessage, message: Uint8Array): string[] | undefined {
  for (const { number, bytes } of fieldsIn(message)) {
    const field = type.fields.find((each) => each.number === number);
    if (field === undefined) return [];
    // A status is never taken from a request.
    if (field.message === undefined || bytes === undefined || field.name === "status") continue;
    const nested =
      field.fieldKind === "map" ? [...fieldsIn(bytes)].find((part) => part.number === MAP_VALUE)?.bytes : bytes;
    const path = nested && findUnknown(field.message, nested);
    if (path) return [field.jsonName, ...path];
  }
  return undefined;
}

/** Throws if the request of a checked method has a field that this release does not know. */
export function requireKnownFields(method: Method, request: object | undefined): void {
  const typeName = CHECKED.get(method.path);
  const bytes = request && bytesOfRequests.get(request);
  if (typeName === undefined || bytes === undefined) return;
  const place = findUnknown(describeMessage(typeName), bytes)?.join(".");
  if (place === undefined) return;
  throw failedPrecondition(
    "CLIENT_TOO_NEW",
    `${place || "the request"} has a field that this server does not know, so nothing was done; upgrade the server, or leave the field out`,
  );
}
