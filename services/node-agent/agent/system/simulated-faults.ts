// How a profile makes a simulated host fail, so that a bad change can be tried out safely.
/** In a file's text, `simulate: probes fail` fails every probe and ingress check while the file is there. */
export const PROBE_FAULT = "probes fail";

/** Likewise, `simulate: crash UNIT` makes that unit end whenever it is started. */
export const CRASH_FAULT = "crash";

const FAULT = new RegExp(`simulate: (${PROBE_FAULT}|${CRASH_FAULT} [\\w@.-]+)`, "g");

/** Returns the faults that a file's text asks for. */
export function faultsIn(text: string): string[] {
  return [...text.matchAll(FAULT)].flatMap(([, fault]) => fault ?? []);
}

/** No simulated repository has a package whose name starts like this. */
export function isMissingPackage(name: string): boolean {
  return name.startsWith("missing-");
}
