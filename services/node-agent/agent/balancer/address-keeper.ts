import type { ApiAddress } from "../../../../libs/api/index.js";

export interface AddressKeeper {
  /** Those that the host has now. */
  addresses(): string[];
  /** Makes keepalived run with exactly this, or not at all on a host that is not active. Cheap when it does already. */
  load(wanted: ApiAddress): Promise<void>;
  remove(): Promise<void>;
}
