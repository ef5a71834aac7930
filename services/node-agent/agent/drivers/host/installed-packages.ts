export type InstalledPackage = Readonly<{
  version: string;
  held: boolean;
  /** Whether its installation began and did not finish. */
  broken: boolean;
  /** Another package whose hold covers this one too. */
  heldWith?: string;
}>;

/** The installed packages by name. With apt, a package of a foreign architecture is named like `libc6:i386`. */
export type Installed = ReadonlyMap<string, InstalledPackage>;

export type PackageRequest = Readonly<{ name: string; version: string }>;

/** The variables that name the proxy. */
export type ProxyEnvironment = Readonly<Record<string, string>>;
