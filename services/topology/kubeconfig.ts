import type { ServiceContext } from "../../libs/system/service.js";
import type { Part } from "./part.js";

export function kubeconfigCalls(_context: ServiceContext): Part<"issueKubeconfig">["calls"] {
  return { issueKubeconfig: { access: "write", handle: () => Promise.reject(new Error("no kubeconfig is issued")) } };
}
