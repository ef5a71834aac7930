// Adjusts the settings of kubeadm, the kubelet and kube-proxy for a node in a container, which shares its machine's
// kernel and disk.
import { Bootstrap, type NodeOperation } from "../../../../../libs/api/index.js";
import { partOf } from "./kubeadm-config.js";

/** These preflight checks judge the machine's kernel and swap, which a container can neither fully see nor change. */
const IGNORED_CHECKS = ["SystemVerification", "Swap"];

/** The kubelet sees the machine's whole disk, on which evicting pods or removing images would free next to nothing. */
const KUBELET_DEFAULTS = {
  failSwapOn: false,
  evictionHard: { "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%" },
  imageGCHighThresholdPercent: 100,
};

/** kube-proxy is privileged, and would resize the whole machine's connection table. A zero leaves a setting alone. */
const CONNTRACK = { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" };

function withContainerDefaults(bootstrap: Bootstrap = Bootstrap.create()): Bootstrap {
  const { ignorePreflightErrors: ignored, kubelet, kubeProxy } = bootstrap;
  return {
    ...bootstrap,
    // kubeadm refuses `all` beside another name.
    ignorePreflightErrors: ignored.includes("all") ? ignored : [...new Set([...ignored, ...IGNORED_CHECKS])],
    kubelet: { ...KUBELET_DEFAULTS, ...kubelet },
    kubeProxy: { ...kubeProxy, conntrack: { ...CONNTRACK, ...partOf(kubeProxy, "conntrack"), maxPerCore: 0 } },
  };
}

/**
 * Adds the defaults for a container. The class's own settings win, except for the one that would change the machine.
 */
export function fitToContainer(operation: NodeOperation): NodeOperation {
  return {
    ...operation,
    bootstrap: withContainerDefaults(operation.bootstrap),
    previousBootstrap: withContainerDefaults(operation.previousBootstrap),
  };
}
