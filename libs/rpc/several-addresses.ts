import { experimental } from "@grpc/grpc-js";
import { parseAddresses } from "../base/address.js";

const SCHEME = "oakum";

/**
 * Resolves a list of addresses that may hold names, because gRPC's own lists take only IP addresses. As with those, a
 * channel uses the first address that answers, and moves on when it fails.
 */
class ListResolver implements experimental.Resolver {
  readonly #target: experimental.GrpcUri;
  readonly #listener: experimental.ResolverListener;
  #hasAnswered = false;

  constructor(target: experimental.GrpcUri, listener: experimental.ResolverListener) {
    this.#target = target;
    this.#listener = listener;
  }

  static getDefaultAuthority({ path }: experimental.GrpcUri): string {
    return path.split(",")[0] ?? "";
  }

  updateResolution(): void {
    if (this.#hasAnswered) return;
    this.#hasAnswered = true;
    const endpoints = parseAddresses(this.#target.path).map((address) => ({ addresses: [address] }));
    process.nextTick(() => this.#listener(experimental.statusOrFromValue(endpoints), {}, null, ""));
  }

  destroy(): void {
    this.#hasAnswered = false;
  }
}

experimental.registerResolver(SCHEME, ListResolver);

/** Returns gRPC's target for one address, or for several that are joined by commas. */
export const targetOf = (addresses: string): string => (addresses.includes(",") ? `${SCHEME}:${addresses}` : addresses);
