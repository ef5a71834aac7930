/** Tests whether the hub can be reached. Each call makes a new connection, because an open one would prove nothing. */
export type HubProbe = Readonly<{
  /** Whether packets get through, which they also do to a hub that is too busy to answer. */
  accepts(): Promise<boolean>;
  /** Whether the hub answers a call. */
  answers(): Promise<boolean>;
}>;
