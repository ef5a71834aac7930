import { status } from "@grpc/grpc-js";

/** Calls a method, by default with an empty request, and resolves to its error or to `{ code: OK }`. */
export async function outcomeOfCall(
  connection,
  definition,
  name,
  request = definition[name].requestDeserialize(Buffer.alloc(0)),
) {
  const { requestStream, responseStream } = definition[name];
  const call = connection.stub(definition)[name];
  const { signal } = new AbortController();
  try {
    if (!responseStream) await call(request);
    else if (!requestStream) for await (const _ of call(request, signal)) break;
    else {
      const { send, responses } = call(signal);
      send(request);
      for await (const _ of responses) break;
    }
    return { code: status.OK };
  } catch (error) {
    return error;
  }
}
