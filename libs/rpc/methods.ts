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

/** Names the identity for which a service passes a call on. It is believed only from a service. */
export const ON_BEHALF_OF = "oakum-on-behalf-of";

export function serviceNameOf(definition: Definition): string {
  return Object.values(definition)[0]?.path.split("/")[1] ?? "";
}

export const CHANNEL_OPTIONS: ChannelOptions = {
  // Above the limit of an apply, so that admission refuses one that is too large, and says why.
  "grpc.max_receive_message_length": 32 * 1024 * 1024,
  // Pings are how both ends notice a dead peer; no heartbeat reaches the application or the store.
  "grpc.keepalive_time_ms": 20_000,
  "grpc.keepalive_timeout_ms": 20_000,
  "grpc.enable_channelz": 0,
};
