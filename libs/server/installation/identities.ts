import { status } from "@grpc/grpc-js";
import { type CertifiedIdentity, type CreateIdentityRequest, type Identity, Role } from "../../api/index.js";
import { identityKind, kinds, referenceTo, type Whole } from "../../api/kinds.js";
import { durationMs } from "../../api/units.js";
import { sortedEntries } from "../../base/order.js";
import { quote } from "../../base/text.js";
import { isP256PublicKey } from "../../pki/keys.js";
import { type Rights, roleName } from "../../rpc/access.js";
import { ApiError, failedPrecondition, invalidArgument } from "../../rpc/errors.js";
import type { Call } from "../../rpc/handlers.js";
import { retryConflicts, type Store } from "../../store/store.js";
import { create, relyOn, requestDeletion, updateStatus, type Write } from "../../store/writes.js";
import { checkRequest } from "../check-request.js";
import { checkedName, getResource } from "../resources/reads.js";
import { hasExpired } from "./expiry.js";
import type { Installation } from "./installation.js";

type Grants = Pick<CreateIdentityRequest, "installationAdmin" | "roles">;

export const ADMIN_NAME = "admin";
const DAY_MS = 86_400_000;
const DEFAULT_LIFETIME_MS = 365 * DAY_MS;
const MAX_LIFETIME_MS = 3_650 * DAY_MS;

export function describeGrants({ installationAdmin, roles }: Grants): string {
  const each = sortedEntries(roles).map(([project, role]) => `${roleName(role)} in ${project}`);
  return installationAdmin ? "admin of the installation" : each.join(", ");
}

/** A caller may manage an identity only if it is an admin of everything that the identity can reach. */
function mayManage(rights: Rights, { installationAdmin, roles }: Grants): boolean {
  return installationAdmin
    ? rights.isInstallationAdmin
    : Object.keys(roles).every((name) => rights.has(Role.ADMIN, name));
}

/** Throws unless the key is of the one type that oakum certifies, for agents and users alike. */
export function requirePublicKey(publicKey: Buffer): void {
  if (!isP256PublicKey(publicKey)) throw invalidArgument("public_key", "must be a P-256 key in DER");
}

function isUsableAdmin({ spec, status }: Whole<Identity>): boolean {
  return spec.installationAdmin && !status.suspended && !hasExpired(spec);
}

/** Creates, renews and revokes the identities of users and programs. */
export class Identities {
  readonly #store: Store;
  readonly #installation: Installation;

  constructor(store: Store, installation: Installation) {
    this.#store = store;
    this.#installation = installation;
  }

  async create(request: CreateIdentityRequest, { rights, actor }: Call): Promise<CertifiedIdentity> {
    const { name, installationAdmin, roles, publicKey } = request;
    const lifetimeMs = request.lifetime ? durationMs(request.lifetime) : DEFAULT_LIFETIME_MS;
    if (installationAdmin) rights.requireInstallationAdmin("making another");
    for (const project of Object.keys(roles)) rights.require(Role.ADMIN, project, "giving a role");
    checkRequest((root) => {
      root.at("name").requireName(name);
      const hasRoles = Object.keys(roles).length > 0;
      if (installationAdmin === hasRoles) root.at("roles").report("give either roles, or installation_admin");
      for (const [project, role] of Object.entries(roles)) {
        root.at("roles", project).requireName(project);
        if (role < Role.VIEWER || role > Role.ADMIN)
          root.at("roles", project).report("must be viewer, operator or admin");
      }
      if (lifetimeMs < 1_000 || lifetimeMs > MAX_LIFETIME_MS)
        root.at("lifetime").report("must be between 1s and 3650d");
    });
    requirePublicKey(publicKey);

    return retryConflicts(async () => {
      if (await this.#store.get(identityKind, "", name))
        throw new ApiError(status.ALREADY_EXISTS, "NAME_TAKEN", `there is an identity named ${name}; revoke it first`);
      const projects = await Promise.all(
        Object.keys(roles).map((project) => getResource(this.#store, kinds.project, { project: "", name: project })),
      );
      const spec = { installationAdmin, roles, expiresAt: new Date(Date.now() + lifetimeMs) };
      const checks = projects.map((project) => relyOn(kinds.project, project));
      return this.#certify(this.#draft(name, spec), publicKey, actor, checks);
    });
  }

  /** Certifies a new key for an identity. The certificate lasts no longer than the identity does. */
  renew(name: string, publicKey: Buffer, actor: string): Promise<CertifiedIdentity> {
    requirePublicKey(publicKey);
    return retryConflicts(async () => {
      const write = updateStatus(identityKind, await this.get(name), { issuer: this.#installation.signer.name });
      return this.#certify(write, publicKey, actor);
    });
  }

  /**
   * Certifies the admin for a caller who holds the master key. An admin that is revoked, suspended or limited is
   * created again.
   */
  async certifyAdmin(publicKey: Buffer, actor: string): Promise<CertifiedIdentity> {
    return retryConflicts(async () => {
      const stored = await this.#store.get(identityKind, "", ADMIN_NAME);
      if (stored?.spec.installationAdmin && !stored.spec.expiresAt && !stored.status.suspended)
        return this.renew(ADMIN_NAME, publicKey, actor);
      if (stored) await this.#store.commit({ writes: [requestDeletion(identityKind, stored)] });
      return this.#certify(this.#draft(ADMIN_NAME, { installationAdmin: true }), publicKey, actor);
    });
  }

  revoke(name: string, { rights, actor }: Call): Promise<void> {
    return retryConflicts(async () => {
      const all = await this.#store.all(identityKind, "");
      const identity = all.find(({ metadata }) => metadata.name === name);
      // A caller who may not manage the identity gets the same error whether or not it exists.
      if (!identity || !mayManage(rights, identity.spec)) rights.requireInstallationAdmin(`revoking ${quote(name)}`);
      const revoked = identity ?? (await this.get(name));

      const otherAdmin = all.find((other) => other !== revoked && isUsableAdmin(other));
      if (revoked.spec.installationAdmin && !otherAdmin)
        throw failedPrecondition("LAST_ADMIN", `${name} is the last admin; make another first`);
      // Relying on the other admin keeps two concurrent revocations from leaving none.
      const checks = otherAdmin ? [relyOn(identityKind, otherAdmin)] : [];
      await this.#store.commit({
        writes: [requestDeletion(identityKind, revoked), ...checks],
        events: [
          { subject: referenceTo(identityKind, revoked), reason: "Revoked", message: describeGrants(revoked.spec) },
        ],
        actor,
      });
    });
  }

  /** Ends a suspension. Only an installation admin may, as only those who run oakum know what a restore has lost. */
  confirm(name: string, actor: string): Promise<void> {
    return retryConflicts(async () => {
      const identity = await this.get(name);
      if (!identity.status.suspended) return;
      await this.#store.commit({
        writes: [updateStatus(identityKind, identity, { suspended: false })],
        events: [
          { subject: referenceTo(identityKind, identity), reason: "Confirmed", message: describeGrants(identity.spec) },
        ],
        actor,
      });
    });
  }

  async list({ rights, actor }: Call): Promise<Whole<Identity>[]> {
    const all = await this.#store.all(identityKind, "");
    return all.filter(({ metadata, spec }) => metadata.name === actor || mayManage(rights, spec));
  }

  async get(name: string): Promise<Whole<Identity>> {
    const identity = await this.#store.get(identityKind, "", checkedName("name", name));
    if (identity) return identity;
    throw new ApiError(
      status.NOT_FOUND,
      "NOT_FOUND",
      `there is no identity named ${name}; see \`oakum identity list\``,
    );
  }

  #draft(name: string, spec: object): Write<Whole<Identity>> {
    return create(identityKind, { metadata: { name }, spec, status: { issuer: this.#installation.signer.name } });
  }

  async #certify(
    write: Write<Whole<Identity>>,
    publicKey: Buffer,
    actor: string,
    checks: readonly Write[] = [],
  ): Promise<CertifiedIdentity> {
    const { signer, trusted } = this.#installation;
    const { resource: identity } = write;
    const { name, uid } = identity.metadata;
    const lifetimeMs = identity.spec.expiresAt && identity.spec.expiresAt.getTime() - Date.now();
    const certificate = signer.certify({ type: "user", name, uid }, publicKey, { lifetimeMs });
    const event = {
      subject: referenceTo(identityKind, identity),
      reason: write.op === "create" ? "Created" : "Renewed",
      message: describeGrants(identity.spec),
    };
    await this.#store.commit({ writes: [write, ...checks], events: [event], actor });
    return { identity, certificate, caCertificates: trusted };
  }
}
