import type { ChannelOptions } from "@grpc/grpc-js";

/** The shape of a generated service definition. */
export type Definition = Readonly<Record<string, Method>>;
export type Method = Readonly<{
  path: string;
  requestStream: boolean;
  responseStream: boolean;
  requestSerialize(request: unknown): Buffer;
  requestDeserialize(bytes: Buffer): unknown;
  responseSerialize(response: unknown): Buffer;
  responseDeserialize(bytes: Buffer): unknown;
}>;
export type RequestOf<M extends Method> = ReturnType<M["requestDeserialize"]>;
export type ResponseOf<M extends Method> = ReturnType<M["responseDeserialize"]>;

/** The metadata key that names the identity for which a service relays a call. It is believed only from a service. */
export const ON_BEHALF_OF = "oakum-on-behalf-of";

/** Returns a service's full name, such as `oakum.system.v1.SystemService`. */
export function serviceNameOf(definition: Definition): string {
  return Object.values(definition)[0]?.path.split("/")[1] ?? "";
}

/** The options that clients and servers share. */
export const CHANNEL_OPTIONS: ChannelOptions = {
  // This is above the limit of an apply, so that admission refuses one that is too large, and says why.
  "grpc.max_receive_message_length": 32 * 1024 * 1024,
  // Pings are how both ends notice a dead peer; no heartbeat reaches the application or the store.
  "grpc.keepalive_time_ms": 20_000,
  "grpc.keepalive_timeout_ms": 20_000,
  "grpc.enable_channelz": 0,
};
