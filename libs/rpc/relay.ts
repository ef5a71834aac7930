import type { Connection } from "./client.js";
import type { Call, Implementation, Send } from "./handlers.js";
import type { Definition } from "./methods.js";

/** A method of a stub. It returns a promise if the method is unary, and otherwise a stream. */
type Forward = (request: unknown, signal: AbortSignal) => Promise<unknown> & AsyncIterable<unknown>;

/** Serves another service's methods by calling it in the caller's name. That service applies the access rules. */
export function relay(definition: Definition, connect: () => Promise<Connection>): Implementation {
  const handlers = Object.entries(definition).map(([name, { responseStream }]) => {
    async function handle(request: unknown, { caller, signal }: Call, send: Send<unknown>): Promise<unknown> {
      const connection = await connect();
      const forward = connection.stub(definition, caller)[name] as Forward;
      const answer = forward(request, signal);
      if (!responseStream) return answer;
      for await (const response of answer) await send(response);
      return undefined;
    }
    return [name, { access: "known", handle }] as const;
  });
  return { definition, handlers: Object.fromEntries(handlers) };
}
