// Detects hosts that were cloned from one disk.
import type { Host } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { listSome } from "../../../../libs/base/text.js";

/** Returns index keys for the ids that copies of a disk share, and that no two hosts should. */
export function hardwareIdKeys({ metadata, status: { facts } }: Whole<Host>): string[] {
  const ids = { "machine id": facts?.machineId, "product UUID": facts?.productUuid };
  return Object.entries(ids).flatMap(([what, id]) => (id ? `${what}\n${metadata.project}\n${id}` : []));
}

export function duplicateWarnings(host: Whole<Host>, hostsWithId: (key: string) => Whole<Host>[]): string[] {
  return hardwareIdKeys(host).flatMap((key) => {
    const others = hostsWithId(key).flatMap(({ metadata }) =>
      metadata.uid === host.metadata.uid ? [] : metadata.name,
    );
    const message = `${host.metadata.name} has the same ${key.split("\n")[0]} as ${listSome(others.sort())}; give each its own`;
    return others.length > 0 ? message : [];
  });
}
