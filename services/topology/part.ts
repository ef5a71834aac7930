import type { TopologyServiceService } from "../../libs/api/index.js";
import type { Kind } from "../../libs/api/kinds.js";
import type { Term } from "../../libs/controller/leadership.js";
import type { Handlers } from "../../libs/rpc/handlers.js";

/** A part of topology with calls and a controller of its own. */
export type TopologyPart<Names extends keyof typeof TopologyServiceService> = Readonly<{
  calls: Pick<Handlers<typeof TopologyServiceService>, Names>;
  /** What its controller needs in the cache. */
  kinds: readonly Kind[];
  prepare(term: Term): () => Promise<unknown>;
}>;
