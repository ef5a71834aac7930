import { status } from "@grpc/grpc-js";

/**
 * Calls a gRPC method of any shape, by default with an empty request. Resolves to its error, or to `{ code: OK }`.
 * A stream counts as successful once its first message has arrived.
 */
export async function outcomeOfCall(connection, service, methodName, request = undefined) {
  const { requestStream, responseStream, requestDeserialize } = service[methodName];
  const message = request ?? requestDeserialize(Buffer.alloc(0));
  const call = connection.stub(service)[methodName];
  const { signal } = new AbortController();
  try {
    if (requestStream && responseStream) {
      const { send, responses } = call(signal);
      send(message);
      await readFirstMessage(responses);
    } else if (responseStream) {
      await readFirstMessage(call(message, signal));
    } else {
      await call(message);
    }
    return { code: status.OK };
  } catch (error) {
    return error;
  }
}

/** Reads one message, and then closes the stream. */
export async function readFirstMessage(stream) {
  for await (const message of stream) return message;
}

/** Returns a function that resolves to the stream's next message, or to undefined once the stream has ended. */
export function messageReader(stream) {
  const iterator = stream[Symbol.asyncIterator]();
  return async () => (await iterator.next()).value;
}
