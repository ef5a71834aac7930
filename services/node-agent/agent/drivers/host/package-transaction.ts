import type { InstalledPackage, PackageRequest, ProxyEnvironment } from "./installed-packages.js";

/** One run of the package manager. Names are spelt as `installed` spells them, and are never patterns. */
export type PackageTransaction = Readonly<{
  /**
   * Packages to install, to move up or down to a version, or to finish installing. An empty version leaves the choice
   * to the manager. A name that no package has stands for the one package that provides it. A hold on one of these
   * packages is ignored, and is in place again after the run.
   */
  install: readonly PackageRequest[];
  /** Installed packages to bring to exactly these versions. One that came as a dependency stays marked as such. */
  upgrade: readonly PackageRequest[];
  /** Installed packages to remove, whether or not they are held. */
  remove: readonly string[];
  /** Installed packages that have to stay at their versions, as held ones do. */
  keep: readonly string[];
  /** Names that must not come in as a dependency or a recommendation. No repository need have them. */
  forbid: readonly string[];
  /** Set only in a simulation that looks for what stands in the way. */
  ignoresHolds?: boolean;
}>;

export const EMPTY_TRANSACTION: PackageTransaction = { install: [], upgrade: [], remove: [], keep: [], forbid: [] };

/** What a transaction does to one package. `from` is empty for a new package, and `to` for one that is removed. */
export type Effect = Readonly<{
  name: string;
  from: string;
  to: string;
  /** Set on the removal of a package that was installed only as a dependency of one in `remove`. */
  isLeftover?: boolean;
  /** Set on the removal of a package that this other one obsoletes. */
  replacedBy?: string;
}>;

/** Receives what a run is about to do, and stops it by rejecting. */
export type Approval = (effects: readonly Effect[]) => Promise<void>;

export type ResolvedName = Readonly<{
  /** The name as `installed` spells it, or would spell it. */
  name: string;
  /** The installed packages that provide it. Empty if a package has this very name, on the host or in a repository. */
  providers: readonly string[];
}>;

/** The part of a package manager that changes packages. Which effects are acceptable is for its caller to decide. */
export interface Solver {
  /**
   * Says what declared names stand for. One that is left out stands for itself. It is called in every pass, so it
   * should start no process for a host that is as declared.
   */
  resolve(
    names: readonly string[],
    installed: ReadonlyMap<string, InstalledPackage>,
  ): Promise<ReadonlyMap<string, ResolvedName>>;
  /** Is called before the simulations that lead to an install. It fetches the package lists unless they are fresh. */
  prepare(proxy: ProxyEnvironment): Promise<void>;
  /**
   * Lists every effect of the transaction, according to the host's package lists. That includes the removal of
   * packages that conflict with it or depend on what it removes. It only reads, and rejects if there is no solution.
   */
  simulate(transaction: PackageTransaction): Promise<Effect[]>;
  /**
   * Downloads, simulates, asks `approve`, and then acts. Until `approve` has resolved, it changes no package and no
   * hold. If it rejects after that, the caller looks at the host to see how far it got.
   */
  commit(transaction: PackageTransaction, proxy: ProxyEnvironment, approve: Approval): Promise<void>;
}

/** Installs a package that oakum needs for itself. It removes nothing to make room. */
export async function addPackage(solver: Solver, request: PackageRequest, proxy: ProxyEnvironment): Promise<void> {
  const { name } = request;
  await solver.prepare(proxy);
  await solver.commit({ ...EMPTY_TRANSACTION, install: [request] }, proxy, async (effects) => {
    const removed = effects.find(({ to }) => to === "");
    if (removed) throw new Error(`installing ${name} would remove ${removed.name}; declare both in the profile`);
  });
}
