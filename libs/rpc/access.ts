import { status } from "@grpc/grpc-js";
import { type IdentitySpec, Role } from "../api/index.js";
import { DEFAULT_PROJECT } from "../api/kinds.js";
import { entryOf } from "../api/labels.js";
import { quote } from "../base/text.js";
import { actorName, type Identity } from "../pki/identity.js";
import { ApiError } from "./errors.js";

/** Who may call a method. A kind of caller that is left out may not. */
type AccessRule = Readonly<{
  /**
   * The role that a user needs in the request's project. `installation` asks for an admin of the installation. With
   * `any`, the handler decides what each user gets.
   */
  users?: Role | "any" | "installation";
  services?: true;
  agents?: true;
}>;

/** Every method names one of these rules, or `anyone`. There is no default. */
const RULES = {
  known: { users: "any", services: true, agents: true },
  user: { users: "any" },
  read: { users: Role.VIEWER, services: true },
  "member-read": { users: Role.VIEWER, services: true, agents: true },
  write: { users: Role.OPERATOR },
  admin: { users: Role.ADMIN },
  member: { users: Role.ADMIN, services: true, agents: true },
  installation: { users: "installation" },
  service: { services: true },
  agent: { agents: true },
} as const satisfies Record<string, AccessRule>;

export type Access = keyof typeof RULES | "anyone";

/** The scope of a request that names no single project, and whose handler returns only what the caller may see. */
export const ANY_PROJECT = Symbol("any project");

/** The project to which an access rule is applied. */
export type Scope = string | typeof ANY_PROJECT;

/** Returns a role as users write it, such as `viewer`. */
export function roleName(role: Role): string {
  const name = Object.entries(Role).find(([, value]) => value === role)?.[0];
  return name?.toLowerCase() ?? String(role);
}

function notAllowed(message: string): ApiError {
  return new ApiError(status.PERMISSION_DENIED, "NOT_ALLOWED", message);
}

function allowsCallerType(rule: AccessRule, { type }: Identity): boolean {
  if (type === "user") return rule.users !== undefined;
  return type === "service" ? rule.services === true : rule.agents === true;
}

function describeAllowedCallers(rule: AccessRule): string {
  const callers: string[] = [];
  if (rule.users) callers.push("users");
  if (rule.services) callers.push("oakum's own services");
  if (rule.agents) callers.push("enrolled agents");
  return callers.join(" and ");
}

/** What one caller may do. Services read every project. */
export class Rights {
  readonly #caller: Identity | undefined;
  readonly #grants: IdentitySpec | undefined;

  constructor(caller: Identity | undefined, grants?: IdentitySpec) {
    this.#caller = caller;
    this.#grants = grants;
  }

  get isInstallationAdmin(): boolean {
    return this.#grants?.installationAdmin === true;
  }

  /** The projects that the caller can read, or undefined if it can read all of them. */
  get projects(): string[] | undefined {
    if (this.isInstallationAdmin || this.#caller?.type === "service") return undefined;
    return Object.keys(this.#grants?.roles ?? {});
  }

  /** Whether the caller has this role, or a higher one, in a project. */
  has(role: Role, project: string): boolean {
    if (this.isInstallationAdmin) return true;
    const granted = entryOf(this.#grants?.roles ?? {}, project || DEFAULT_PROJECT) ?? Role.UNSPECIFIED;
    return granted >= role;
  }

  /** Throws unless the caller has the role. `what` names the action in the message. */

  require(role: Role, project: string, what: string): void {
    if (this.has(role, project)) return;
    const where = `in the project ${quote(project || DEFAULT_PROJECT)}`;
    throw notAllowed(`${what} needs the role ${roleName(role)} ${where}, which ${this.#name} lacks; ask its admin`);
  }

  requireInstallationAdmin(what: string): void {
    if (!this.isInstallationAdmin)
      throw notAllowed(`${what} needs an admin of the installation, which ${this.#name} is not`);
  }

  /**
   * Throws unless the access rule lets the caller call the method. A request that names no project needs an admin of
   * the installation, so a handler that forgets its scope opens nothing.
   */
  authorise(access: Access, method: string, scope: Scope | undefined): void {
    if (access === "anyone") return;
    const rule: AccessRule = RULES[access];
    const caller = this.#caller;
    if (caller === undefined) {
      throw new ApiError(status.UNAUTHENTICATED, "NO_IDENTITY", `${method} needs a client certificate from oakum's CA`);
    }
    if (!allowsCallerType(rule, caller)) {
      throw notAllowed(`${method} is for ${describeAllowedCallers(rule)}, not for ${this.#name}`);
    }

    const { users } = rule;
    if (caller.type !== "user" || users === undefined || users === "any" || scope === ANY_PROJECT) return;
    if (users === "installation" || scope === undefined) this.requireInstallationAdmin(method);
    else this.require(users, scope, method);
  }

  get #name(): string {
    return this.#caller ? actorName(this.#caller) : "anonymous";
  }
}

/**
 * What a verified certificate proves. `caller` is its holder, unless the holder is a service that relays another's
 * call.
 */
export type Proof = Readonly<{ caller: Identity; issuer: string }>;

/** Knows which certificates are still valid, and what their holders may do. */
export interface Gatekeeper {
  /** Resolves to the caller's rights, and rejects if the certificate is no longer valid. */
  admit(proof: Proof): Promise<Rights>;
  /** Calls `end` if the certificate stops being valid before the signal aborts. */
  watch(proof: Proof, signal: AbortSignal, end: (why: ApiError) => void): void;
}
