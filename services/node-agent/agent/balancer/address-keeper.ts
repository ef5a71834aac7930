import type { ApiAddress } from "../../../../libs/api/index.js";

/** Keeps the virtual address of a cluster's Kubernetes API on one healthy host of its control plane. */
export interface AddressKeeper {
  /** Lists the addresses that the host has now. */
  addresses(): string[];
  /**
   * Makes keepalived run with these settings, or stops it on a host that is not active. It is cheap if nothing differs.
   */
  load(wanted: ApiAddress): Promise<void>;
  remove(): Promise<void>;
}
