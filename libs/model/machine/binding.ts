// Gives a host the labels and profiles of the machine that it backs.
import type { Host, HostLoan, Machine } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { isErrorValue } from "./known-values.js";

/**
 * Returns the machine whose labels and profiles a host has. `sameName` is the machine that has the host's name, if any.
 */
export function machineBehind(
  host: Whole<Host>,
  sameName: Whole<Machine> | undefined,
  loan: Whole<HostLoan> | undefined,
): Whole<Machine> | undefined {
  const lentTo = loan?.spec.returning ? undefined : loan?.spec.machineUid;
  const uid = host.metadata.owner?.uid ?? lentTo;
  return sameName?.metadata.uid === uid ? sameName : undefined;
}

/** Returns the host with what it inherits from its machine, and without what it inherited from an earlier one. */
export function bind(
  host: Whole<Host>,
  machine: Whole<Machine> | undefined,
  loan: Whole<HostLoan> | undefined,
): Whole<Host> {
  const { metadata, spec } = host;
  const inherited = machine?.metadata.labels ?? {};
  const notInherited = Object.entries(metadata.labels).filter(([label]) => !spec.machineLabels.includes(label));
  const own = { ...Object.fromEntries(notInherited), ...spec.hiddenLabels };

  // A host that was made for a machine has only that machine's profiles. A lent host also keeps its own, and it
  // remembers those of its labels that the machine's hide.
  const profiles = machine?.spec.profiles;
  const fromMachine = metadata.owner
    ? { profiles: profiles ?? spec.profiles }
    : {
        machine: loan ? metadata.name : "",
        machineUid: loan?.spec.machineUid ?? "",
        machineProfiles: profiles ?? [],
        hiddenLabels: Object.fromEntries(Object.entries(own).filter(([label]) => Object.hasOwn(inherited, label))),
      };
  return {
    ...host,
    metadata: { ...metadata, labels: { ...own, ...inherited } },
    spec: { ...spec, ...fromMachine, machineLabels: Object.keys(inherited).sort() },
  };
}

/** Returns a text that changes whenever the host's agent has something to do for the container. */
export function containerMark({ metadata, status }: Whole<Machine>): string {
  return [metadata.uid, status.nonce, status.life, status.releasing, isErrorValue(status.instance?.value)].join(" ");
}
