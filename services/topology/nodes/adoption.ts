import type { Host, MachineSpec } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { sortedByName } from "../../../libs/base/order.js";
import { suits } from "../../../libs/machines/spare-hosts.js";
import type { GroupState } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";

/** The nodes of the cluster in `spec.adopt` that could be a group's, and are not yet. Those of its version come first. */
export function nodesToAdopt(pass: Pass, group: GroupState, template: MachineSpec | undefined): Whole<Host>[] {
  const { adopt } = pass.cluster.spec;
  if (adopt === "" || template === undefined || !group.isStatic) return [];
  const nodes = pass.state
    .unusedHosts()
    .filter(
      ({ metadata: { name, labels }, status: { kubernetes } }) =>
        kubernetes?.caHash === adopt &&
        kubernetes.node === name &&
        kubernetes.versions !== undefined &&
        kubernetes.controlPlane === group.isControlPlane &&
        suits(template, labels) &&
        !pass.takenNames.has(`${kinds.machine.name}/${name}`) &&
        !pass.state.isTaken(kinds.machine, name),
    );
  const isOther = ({ status }: Whole<Host>): number =>
    Number(status.kubernetes?.versions?.kubelet !== group.record?.spec.version);
  return sortedByName(nodes).sort((a, b) => isOther(a) - isOther(b));
}
