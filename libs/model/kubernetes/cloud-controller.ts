import { Bootstrap, type InfrastructureSpec } from "../../api/index.js";

/** The only value of `infrastructure.cloudController`, and what Kubernetes calls it in `--cloud-provider`. */
export const EXTERNAL = "external";

/** A kubelet with an external cloud controller registers with this taint, and the controller removes it. */
export const UNINITIALIZED_TAINT = "node.cloudprovider.kubernetes.io/uninitialized";

/**
 * Adds the flags that an external cloud controller needs to a group's settings, so that a change reaches the nodes as
 * any other setting does. The API server takes no such flag.
 */
export function withCloudController(
  bootstrap: Bootstrap | undefined,
  { cloudController }: InfrastructureSpec,
  isControlPlane: boolean,
): Bootstrap | undefined {
  if (cloudController !== EXTERNAL) return bootstrap;
  const flag = { "cloud-provider": EXTERNAL };
  const { kubeletExtraArgs, controllerManager } = bootstrap ?? {};
  return Bootstrap.fromPartial({
    ...bootstrap,
    kubeletExtraArgs: { ...flag, ...kubeletExtraArgs },
    controllerManager: isControlPlane
      ? { ...controllerManager, extraArgs: { ...flag, ...controllerManager?.extraArgs } }
      : undefined,
  });
}
