import { deepEqual } from "fast-equals";
import type { Claim, MachineGroupSpec, MachineGroupStatus, MachineSet } from "../../../libs/api/index.js";
import { type Kind, keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../../libs/api/labels.js";
import { digestOf } from "../../../libs/base/digest.js";
import { count, listSome } from "../../../libs/base/text.js";
import { create } from "../../../libs/store/writes.js";
import { freeNames } from "../cluster/names.js";
import type { GroupState, Member } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";
import { statusAfterRepair } from "../health/remediation.js";
import { nodesToAdopt } from "../nodes/adoption.js";
import { chooseHosts } from "./spare-hosts.js";

/** Turns a planner's wishes for one group into machines and claims, within the cluster's budget. */
export class GroupEditor {
  /** Changes to the group's status that must be stored with the claims. */
  readonly status: Partial<MachineGroupStatus> = {};
  /** How many machines each set has given up in this pass, by its uid. */
  readonly retired = new Map<string, number>();
  hasClaimed = false;
  readonly #pass: Pass;
  readonly #group: GroupState;

  constructor(pass: Pass, group: GroupState) {
    this.#pass = pass;
    this.#group = group;
  }

  /** Stores the group, or the set of its template, if one is missing. */
  ensureRecords(spec: MachineGroupSpec): void {
    const { kind, record, currentSet, settings } = this.#group;
    const { cluster, subject, writes } = this.#pass;
    const { project } = cluster.metadata;
    const { labels, annotations } = settings;
    if (record === undefined) {
      writes.push(
        create(kind, {
          metadata: {
            name: this.#names(kind, "deployment").next().value,
            project,
            labels,
            annotations,
            owner: subject,
          },
          spec,
        }),
      );
    } else if (currentSet === undefined && deepEqual(record.spec.template, spec.template)) {
      const name = this.#names(kinds.machineSet, `${digestOf(spec.template)}/${record.status.retired}`).next().value;
      const own = { [CLUSTER_LABEL]: cluster.metadata.name, [GROUP_LABEL]: this.#group.name };
      writes.push(
        create(kinds.machineSet, {
          metadata: { name, project, labels: own, owner: referenceTo(kind, record) },
          spec: { template: spec.template },
        }),
      );
    }
  }

  create(amount: number): void {
    const [pass, { currentSet: set, record, settings, name: group, isControlPlane, isStatic }] = [
      this.#pass,
      this.#group,
    ];
    if (amount <= 0 || set === undefined || record?.spec.template === undefined) return;
    const series = this.#names(kinds.machine, `${set.metadata.name}/${set.status.retired}`);
    const nodes = nodesToAdopt(pass, this.#group, record.spec.template).slice(0, amount);
    const adopted = new Map(nodes.map(({ metadata, status }) => [metadata.name, status.kubernetes?.versions]));
    for (const name of adopted.keys()) pass.takenNames.add(`${kinds.machine.name}/${name}`);
    const names = isStatic
      ? [...adopted.keys(), ...chooseHosts(pass, this.#group, record.spec.template, amount - adopted.size)]
      : Array.from({ length: amount }, () => series.next().value);
    const { version } = record.spec;
    const versions = version
      ? { kubelet: version, kubeadm: isControlPlane ? version : (pass.observed.kubeadmVersion ?? version) }
      : undefined;
    for (const name of names) {
      const { labels, annotations } = settings;
      const metadata = {
        name,
        project: set.metadata.project,
        labels,
        annotations,
        owner: referenceTo(kinds.machineSet, set),
      };
      const spec = { ...record.spec.template, versions: adopted.get(name) ?? versions };
      pass.create.push(kinds.machine.complete({ metadata, spec }));
      const detail = adopted.has(name) ? `adopted on ${spec.versions?.kubelet}` : version;
      pass.steps.push({ action: "create", machine: metadata.name, group, detail });
    }
  }

  /** Takes a machine out of service, if the budget has room. One that is new or already out needs none. */
  claim(
    member: Member,
    { version, cause, task = "" }: Pick<Claim, "version" | "cause"> & Readonly<{ task?: string }>,
    isForHold = false,
  ): boolean {
    const pass = this.#pass;
    const { name, uid, reference } = member;
    if (member.held && !member.leaving && !isForHold) {
      pass.wait(reference, "Held", `${name} is next (${cause}), but is held`, {
        release: `oakum host unhold ${name}`,
        resting: true,
      });
      return false;
    }
    if (version !== "" && !isForHold && (!member.connected || member.hasPermit)) return false;
    // A claim stops a machine from joining, and only a node can be upgraded.
    if (version !== "" && task === "" && member.node === undefined) return false;
    const { out } = pass;
    if (!member.out && member.machine.status.firstReadyAt && out.size >= pass.budgetLimit) {
      const message = `${name} is next (${cause}), but the cluster lets ${count(pass.budgetLimit, "host")} be out at once, and has ${listSome(
        [...out].map((other) => other.name),
        3,
      )} out`;
      pass.wait(reference, "BudgetUsed", message, {
        causes: [...out].slice(0, 3).map((other) => other.reference),
        release: "raise disruption.maxUnavailable",
      });
      return false;
    }
    if (member.machine.status.firstReadyAt) out.add(member);
    pass.claims[name] = { uid, version, cause, task, drained: false, forcedBy: "", since: new Date(pass.nowMs) };
    this.hasClaimed = true;
    return true;
  }

  remove(member: Member, cause: string): boolean {
    if (!this.claim(member, { version: "", cause })) return false;
    const setUid = member.machine.metadata.owner?.uid ?? "";
    this.retired.set(setUid, (this.retired.get(setUid) ?? 0) + 1);
    this.status.retired = (this.status.retired ?? this.#group.record?.status.retired ?? 0) + 1;
    return true;
  }

  remediate(member: Member, cause: string): void {
    const [pass, group] = [this.#pass, this.#group];
    if (!this.remove(member, `it is unhealthy: ${cause}`)) return;
    Object.assign(this.status, statusAfterRepair(pass, group, this.status, member, cause));
    pass.events.push({ subject: member.reference, reason: "Remediating", message: cause, warning: true });
  }

  retiredOf(set: Whole<MachineSet>): number {
    return set.status.retired + (this.retired.get(set.metadata.uid) ?? 0);
  }

  *#names(kind: Kind, seed: string): Generator<string, never> {
    const { cluster, state, takenNames } = this.#pass;
    const { name: group } = this.#group;
    const isTaken = (name: string): boolean => takenNames.has(`${kind.name}/${name}`) || state.isTaken(kind, name);
    const names = freeNames(
      `${cluster.metadata.name}-${group}`,
      `${keyOf(cluster.metadata)}/${group}/${seed}`,
      isTaken,
    );
    for (;;) {
      const name = names.next().value;
      takenNames.add(`${kind.name}/${name}`);
      yield name;
    }
  }
}
