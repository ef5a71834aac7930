/** An agent's answer to a KubeconfigTask, as JSON. It holds no secret. `server` is the cluster's own API address. */
export type SignedAccess = Readonly<{ server: string; ca: string; certificate: string }>;

/** The shortest, the default and the longest validity of a kubeconfig's certificate. */
export const KUBECONFIG_LIFETIME_MS = { least: 10_000, usual: 3_600_000, most: 86_400_000 } as const;
