/**
 * `broken` is one whose installation began and did not finish.
 * `heldWith` names another package whose hold covers this one too.
 */
export type InstalledPackage = Readonly<{ version: string; held: boolean; broken: boolean; heldWith?: string }>;

/** By name. On apt, that of a foreign architecture's package has the architecture, as in `libc6:i386`. */
export type Installed = ReadonlyMap<string, InstalledPackage>;

export type PackageRequest = Readonly<{ name: string; version: string }>;

/** The variables that name the proxy. */
export type ProxyEnvironment = Readonly<Record<string, string>>;
