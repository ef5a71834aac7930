import type { KubernetesStatus, OperationSpec } from "../../../../libs/api/index.js";
import type { WithHub } from "./step.js";

/** A host's part in a Kubernetes cluster. */
export interface KubernetesNode {
  /** Resolves to undefined on a host that is in no cluster. */
  status(): Promise<KubernetesStatus | undefined>;
  /** Calls the listener when the status may have changed, until the signal aborts. */
  onChange(listener: () => void, signal: AbortSignal): void;
  /** Resolves to the operation's output. `input` is the output of the operation that this one follows. */
  run(operation: OperationSpec, input: string, signal: AbortSignal, withHub: WithHub): Promise<string>;
}
