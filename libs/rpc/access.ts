import { status } from "@grpc/grpc-js";
import { type IdentitySpec, Role } from "../api/index.js";
import { DEFAULT_PROJECT } from "../api/kinds.js";
import { entryOf } from "../api/labels.js";
import { quote } from "../base/text.js";
import { actorName, type Identity } from "../pki/identity.js";
import { ApiError } from "./errors.js";

/** `users` is the role that a user needs in the request's project. With `any`, the handler decides what each gets. */
type Rule = Readonly<{ users?: Role | "any" | "installation"; services?: true; agents?: true }>;

/** Every method names one of these, or `anyone`; there is no default. */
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
} as const satisfies Record<string, Rule>;

export type Access = keyof typeof RULES | "anyone";

/** In place of a project, for a request whose answer the handler narrows to what the caller may see. */
export const ANY_PROJECT = Symbol("any project");
export type Scope = string | typeof ANY_PROJECT;

export const roleName = (role: Role): string =>
  Object.entries(Role)
    .find(([, value]) => value === role)?.[0]
    .toLowerCase() ?? String(role);

const notAllowed = (message: string): ApiError => new ApiError(status.PERMISSION_DENIED, "NOT_ALLOWED", message);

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

  /** The projects that it can read. Undefined for all. */
  get projects(): string[] | undefined {
    return this.isInstallationAdmin || this.#caller?.type === "service"
      ? undefined
      : Object.keys(this.#grants?.roles ?? {});
  }

  has(role: Role, project: string): boolean {
    return this.isInstallationAdmin || (entryOf(this.#grants?.roles ?? {}, project || DEFAULT_PROJECT) ?? 0) >= role;
  }

  require(role: Role, project: string, what: string): void {
    if (this.has(role, project)) return;
    const where = `in the project ${quote(project || DEFAULT_PROJECT)}`;
    throw notAllowed(`${what} needs the role ${roleName(role)} ${where}, which ${this.#name} lacks; ask its admin`);
  }

  requireInstallationAdmin(what: string): void {
    if (!this.isInstallationAdmin)
      throw notAllowed(`${what} needs an admin of the installation, which ${this.#name} is not`);
  }

  /** A request that names no project is for an admin of the installation, so a forgotten scope opens nothing. */
  authorise(access: Access, method: string, scope: Scope | undefined): void {
    if (access === "anyone") return;
    const { users, services, agents }: Rule = RULES[access];
    const caller: Identity | undefined = this.#caller;
    if (caller === undefined)
      throw new ApiError(status.UNAUTHENTICATED, "NO_IDENTITY", `${method} needs a client certificate from oakum's CA`);
    if (caller.type === "user" ? users === undefined : !(caller.type === "service" ? services : agents)) {
      const who = [users && "users", services && "oakum's own services", agents && "enrolled agents"];
      throw notAllowed(`${method} is for ${who.filter(Boolean).join(" and ")}, not for ${this.#name}`);
    }
    if (caller.type !== "user" || users === undefined || users === "any" || scope === ANY_PROJECT) return;
    if (users === "installation" || scope === undefined) this.requireInstallationAdmin(method);
    else this.require(users, scope, method);
  }

  get #name(): string {
    return this.#caller ? actorName(this.#caller) : "anonymous";
  }
}

/** A verified certificate. `caller` is whom a service speaks for, and otherwise the holder. */
export type Proof = Readonly<{ caller: Identity; issuer: string }>;

/** Knows which certificates still count. */
export interface Gatekeeper {
  /** Rejects for a certificate that no longer counts. */
  admit(proof: Proof): Promise<Rights>;
  /** Calls `end` if the certificate stops counting before the signal aborts. */
  watch(proof: Proof, signal: AbortSignal, end: (why: ApiError) => void): void;
}
