import { status } from "@grpc/grpc-js";
import { ADMIN, actorName, type Identity } from "../pki/identity.js";
import { ApiError } from "./errors.js";

/** Every method names one of these; there is no default. */
export type Access = "anyone" | "member" | "read" | "write" | "service" | "agent";

const isAdmin = (caller: Identity): boolean => caller.type === "user" && caller.name === ADMIN.name;

const RULES: Record<Exclude<Access, "anyone">, { allows: (caller: Identity) => boolean; who: string }> = {
  member: { allows: (caller) => isAdmin(caller) || caller.type !== "user", who: "the admin, services and agents" },
  read: { allows: (caller) => isAdmin(caller) || caller.type === "service", who: "the admin and oakum's services" },
  write: { allows: isAdmin, who: "the admin" },
  service: { allows: (caller) => caller.type === "service", who: "oakum's own services" },
  agent: { allows: (caller) => caller.type === "agent", who: "enrolled agents" },
};

export function authorise(access: Access, caller: Identity | undefined, method: string): void {
  if (access === "anyone") return;
  if (caller === undefined) {
    throw new ApiError(status.UNAUTHENTICATED, "NO_IDENTITY", `${method} needs a client certificate from oakum's CA`);
  }
  const { allows, who } = RULES[access];
  if (!allows(caller)) {
    throw new ApiError(
      status.PERMISSION_DENIED,
      "NOT_ALLOWED",
      `${method} is for ${who}, not for ${actorName(caller)}`,
    );
  }
}
