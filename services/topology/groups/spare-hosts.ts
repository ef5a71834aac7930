import type { Host, MachineSpec } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { compareText, sortedEntries } from "../../../libs/base/order.js";
import { count, listSome } from "../../../libs/base/text.js";
import { isSpare, suits, zoneIn } from "../../../libs/machines/spare-hosts.js";
import type { GroupState } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";

export const NO_SPARE_HOST = "NoSpareHost";

/** A static group's machines take their hosts' names, so the store lets only one have each. They are spread over the zones. */
export function chooseHosts(pass: Pass, group: GroupState, template: MachineSpec, amount: number): string[] {
  const keyOf = ({ metadata }: Whole<Host>): string => `${kinds.machine.name}/${metadata.name}`;
  const fitting = pass.state
    .unusedHosts()
    .filter(
      (host) =>
        suits(template, host.metadata.labels) &&
        !pass.takenNames.has(keyOf(host)) &&
        !pass.state.isTaken(kinds.machine, host.metadata.name),
    );
  const [spare, chosen] = [fitting.filter(isSpare), [] as string[]];
  const zones = group.members.filter((member) => !member.leaving && !group.isOutdated(member)).map(({ zone }) => zone);
  const crowd = ({ metadata }: Whole<Host>): number => zones.filter((zone) => zone === zoneIn(metadata.labels)).length;
  while (chosen.length < amount) {
    const host = spare.sort((a, b) => crowd(a) - crowd(b) || compareText(a.metadata.name, b.metadata.name)).shift();
    if (host === undefined) break;
    chosen.push(host.metadata.name);
    zones.push(zoneIn(host.metadata.labels));
    pass.takenNames.add(keyOf(host));
  }
  if (chosen.length === amount) return chosen;

  const labels = sortedEntries(template.hostSelector?.matchLabels ?? {}).map((pair) => pair.join("="));
  const silent = fitting.filter((host) => !isSpare(host)).map(({ metadata }) => metadata.name);
  const message = `${group.name} needs ${count(amount - chosen.length, "more host")}${labels.length > 0 ? ` with ${labels.join(",")}` : ""}, and none is spare`;
  const provider = { kind: kinds.provider.name, project: pass.subject.project, name: template.provider, uid: "" };
  pass.wait(
    pass.subject,
    NO_SPARE_HOST,
    silent.length > 0 ? `${message}; unreachable, held or a node already: ${listSome(silent.sort())}` : message,
    {
      release: group.members.some(group.isOutdated)
        ? "enrol one, or set strategy.maxSurge to 0"
        : "enrol one, or lower replicas",
      causes: [provider],
    },
  );
  return chosen;
}
