import type { GetRequest, ListRequest, WatchRequest } from "../../api/index.js";
import type { Plural, ResourceOf } from "../../api/kind.js";
import { type AnyResource, type Kind, type KindKey, type kinds, publicKinds } from "../../api/kinds.js";
import type { Streaming, Unary } from "../../rpc/handlers.js";
import type { Store } from "../../store/store.js";
import { getResource, type ListedPage, listResources, scopeOf, type Watched, watchResources } from "./reads.js";
import { homeOf } from "./write-rights.js";

type ResourceAt<Key extends KindKey> = ResourceOf<(typeof kinds)[Key]> & AnyResource;

/** The handlers of the methods `GetHook`, `ListHooks` and `WatchHooks`, and so on for every kind. */
type TypedReads = { [Key in KindKey as `get${Capitalize<Key>}`]: Unary<GetRequest, ResourceAt<Key>> } & {
  [Key in KindKey as `list${Plural<Capitalize<Key>>}`]: Unary<ListRequest, ListedPage<ResourceAt<Key>>>;
} & { [Key in KindKey as `watch${Plural<Capitalize<Key>>}`]: Streaming<WatchRequest, Watched<ResourceAt<Key>>> };

function readsOfKind(store: Store, kind: Kind): object {
  const get: Unary<GetRequest, AnyResource> = {
    access: "read",
    scope: (request) => homeOf(kind, request),
    handle: (request) => getResource(store, kind, request),
  };
  const list: Unary<ListRequest, ListedPage<AnyResource>> = {
    access: "read",
    scope: ({ project }) => scopeOf([kind], project),
    handle: (request, { rights }) => listResources(store, kind, request, rights),
  };
  const watch: Streaming<WatchRequest, Watched<AnyResource>> = {
    access: "read",
    scope: ({ project }) => scopeOf([kind], project),
    handle: (request, call, send) =>
      watchResources(store, [kind], request, { wrap: ({ resource }) => resource, send, call }),
  };
  return { [`get${kind.name}`]: get, [`list${kind.plural}`]: list, [`watch${kind.plural}`]: watch };
}

/** Returns Get, List and Watch handlers for every kind. A service serves only those that its `.proto` file declares. */
export function typedReads(store: Store): TypedReads {
  return Object.assign({}, ...publicKinds.map((kind) => readsOfKind(store, kind)));
}
