import type { ServiceContext } from "../../libs/system/service.js";
import type { Part } from "./part.js";

export function nodeCalls(_context: ServiceContext): Part<"forceDrain" | "adoptCluster" | "releaseCluster">["calls"] {
  const refused = { access: "write", handle: () => Promise.reject(new Error("not available")) } as const;
  return { forceDrain: refused, adoptCluster: refused, releaseCluster: refused };
}
