import type { Provider, SecretKey } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import type { Backend } from "../../../libs/backends/backend.js";

/** `owner` is the tag on everything that is made for the Provider. Nothing that lacks it is touched. */
export type Account = Readonly<{ provider: Whole<Provider>; owner: string; secret(key: SecretKey): Promise<string> }>;

/** One type of provider. */
export interface ProviderDriver {
  readonly simulated: boolean;
  /** Called for each piece of work, so it must be cheap. */
  open(account: Account): Promise<Backend>;
  /** Called with each Provider of its type, at the start and after each change. */
  follow?(provider: Whole<Provider>): Promise<void>;
  /** An address for a cluster's API, where the provider has them to give. */
  supplyAddress?(infrastructureUid: string): string | Promise<string>;
  /** Frees the addresses of all other infrastructures. It asks for the list when its turn has come. */
  keepOnlyAddresses?(infrastructureUids: () => string[]): Promise<void>;
  /** Looks after existing instances until the signal aborts. They outlive it. */
  run?(signal: AbortSignal): Promise<void>;
}

/** By uid, so that neither a similar name nor a later Provider of the same name claims anything. */
export function ownerOf(installationId: string, { metadata }: Readonly<{ metadata: { uid: string } }>): string {
  return `${installationId}/${metadata.uid}`;
}
