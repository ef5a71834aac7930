/** The state of a simulated host, which is kept in one file. */
export type SimulatedState = Readonly<{
  /** Returns the section of that name, which starts as `initial`. It must be plain JSON data. */
  section<Section extends object>(name: string, initial: Section): Section;
  /** Runs a function that edits sections in place, and then saves them. */
  update(edit: () => unknown): Promise<void>;
}>;

/**
 * One driver's own access to the host, such as the programs that manage accounts. The simulated half serves the demo,
 * the tests, and plans for hosts that do not exist yet. Opening either half must not change the host.
 */
export type HostBackend<Api> = Readonly<{
  real(stateDir: string): Api;
  simulated(state: SimulatedState): Api;
}>;

/** Returns the real or the simulated half of a backend, whichever suits this host. */
export type OpenBackend = <Api>(backend: HostBackend<Api>) => Api;

/** Wraps `open` so that all callers share one instance of each backend. */
export function openEachOnce(open: OpenBackend): OpenBackend {
  const opened = new Map<HostBackend<unknown>, unknown>();
  return <Api>(backend: HostBackend<Api>): Api => {
    if (!opened.has(backend)) opened.set(backend, open(backend));
    return opened.get(backend) as Api;
  };
}
