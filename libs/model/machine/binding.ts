import type { Host, HostLoan, Machine } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { isErrorValue } from "./known-values.js";

/** The machine whose labels and profiles a host has. `named` is the one of the host's name. */
export function machineBehind(
  host: Whole<Host>,
  named: Whole<Machine> | undefined,
  loan: Whole<HostLoan> | undefined,
): Whole<Machine> | undefined {
  const uid = host.metadata.owner?.uid ?? (loan?.spec.returning ? undefined : loan?.spec.machineUid);
  return named?.metadata.uid === uid ? named : undefined;
}

/** The host with what it has from its machine, and without what it had from an earlier one. */
export function bind(
  host: Whole<Host>,
  machine: Whole<Machine> | undefined,
  loan: Whole<HostLoan> | undefined,
): Whole<Host> {
  const { metadata, spec } = host;
  const inherited = machine?.metadata.labels ?? {};
  const own = {
    ...Object.fromEntries(Object.entries(metadata.labels).filter(([label]) => !spec.machineLabels.includes(label))),
    ...spec.hiddenLabels,
  };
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

/** Changes whenever the host's agent has something to do for the container. */
export function containerMark({ metadata, status }: Whole<Machine>): string {
  return [metadata.uid, status.nonce, status.life, status.releasing, isErrorValue(status.instance?.value)].join(" ");
}
