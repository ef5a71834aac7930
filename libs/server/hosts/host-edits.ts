// The calls that change one Host: its labels and its hold.
import type { GetRequest, HoldHostRequest, Host, LabelHostRequest } from "../../api/index.js";
import { kinds, referenceTo, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL } from "../../api/labels.js";
import { durationMs } from "../../api/units.js";
import { describeHold, holdProblem, LOCAL_HOLD_PREFIX, newHold } from "../../model/profile/holds.js";
import { checkOwnLabels } from "../../model/rules/metadata.js";
import { invalidArgument } from "../../rpc/errors.js";
import { retryConflicts, type Store } from "../../store/store.js";
import { update } from "../../store/writes.js";
import { checkRequest } from "../check-request.js";
import { getResource } from "../resources/reads.js";

/** A change to a Host, with the reason and the message of the event that records it. */
type HostEdit = Readonly<{ change(host: Whole<Host>): Partial<Whole<Host>>; reason: string; message: string }>;

function editHost(
  store: Store,
  request: GetRequest,
  actor: string,
  { change, reason, message }: HostEdit,
): Promise<Host> {
  return retryConflicts(async () => {
    const host = await getResource(store, kinds.host, request);
    const write = update(kinds.host, host, change(host));
    if (write.op === "keep") return host;
    const revision = await store.commit({
      writes: [write],
      events: [{ subject: referenceTo(kinds.host, host), reason, message }],
      actor,
    });
    return { ...write.resource, metadata: { ...write.resource.metadata, revision } };
  });
}

export async function labelHost(store: Store, request: LabelHostRequest, actor: string): Promise<Host> {
  const { set, remove } = request;
  checkRequest((root) => {
    checkOwnLabels(set, root.at("set"));
    checkOwnLabels(Object.fromEntries(remove.map((key) => [key, ""])), root.at("remove"));
    for (const key of remove) if (Object.hasOwn(set, key)) root.at("remove", key).report("is also set; choose one");
  });

  const added = Object.entries(set).map(([key, value]) => `${key}=${value}`);
  const removed = remove.map((key) => `${key} removed`);
  return editHost(store, request, actor, {
    reason: "Labelled",
    message: [...added, ...removed].join(", "),
    change({ metadata }) {
      const labels = Object.entries({ ...metadata.labels, ...set }).filter(([key]) => !remove.includes(key));
      return { metadata: { ...metadata, labels: Object.fromEntries(labels) } };
    },
  });
}

export async function holdHost(store: Store, request: HoldHostRequest, actor: string): Promise<Host> {
  const lengthMs = request.duration && durationMs(request.duration);
  const problem = holdProblem(request.reason, lengthMs);
  if (problem) throw invalidArgument(...problem);
  const hold = newHold(request.reason, actor, lengthMs, request.drain);
  return editHost(store, request, actor, {
    reason: "HoldRequested",
    message: describeHold(hold),
    change({ metadata, spec, status }) {
      if (hold.drain && !(status.kubernetes?.joined && metadata.labels[CLUSTER_LABEL]))
        throw invalidArgument(
          "drain",
          `${metadata.name} is no node of a Kubernetes cluster of oakum's; hold it without`,
        );
      return { spec: { ...spec, hold } };
    },
  });
}

export function unholdHost(store: Store, request: GetRequest, actor: string): Promise<Host> {
  return editHost(store, request, actor, {
    reason: "HoldLifted",
    message: "its agent may make changes again",
    change({ spec, status: { hold } }) {
      // `liftedHold` names a hold that was placed on the host itself. Clearing it would bring that old hold back.
      const liftedHold = hold?.id.startsWith(LOCAL_HOLD_PREFIX) ? hold.id : spec.liftedHold;
      return { spec: { ...spec, hold: undefined, liftedHold } };
    },
  });
}
