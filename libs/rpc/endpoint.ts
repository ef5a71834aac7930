/** Where a service listens. Only the node-agent service has a public listener. */
export type Endpoint = Readonly<{ address: string; publicAddress?: string }>;
