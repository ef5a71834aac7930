import { timingSafeEqual } from "node:crypto";
import { status } from "@grpc/grpc-js";
import type { Machine } from "../../../../libs/api/index.js";
import {
  type EnrolRequest,
  type EnrolResponse,
  type Host,
  HostFacts,
  type JoinToken,
  type RenewCertificateRequest,
} from "../../../../libs/api/index.js";
import { joinTokenKind, kinds, referenceTo, type Whole } from "../../../../libs/api/kinds.js";
import { FACT_LABELS, HOST_LABEL, isLabelValue } from "../../../../libs/api/labels.js";
import { parseDurationMs } from "../../../../libs/api/units.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { UsageError } from "../../../../libs/base/errors.js";
import { quote } from "../../../../libs/base/text.js";
import { tokenIdOf } from "../../../../libs/model/machine/records.js";
import { isName } from "../../../../libs/model/manifest/field.js";
import { capabilitiesOf } from "../../../../libs/model/providers/index.js";
import type { Identity } from "../../../../libs/pki/identity.js";
import { type JoinTokenParts, parseJoinToken } from "../../../../libs/pki/join-token.js";
import { ApiError, failedPrecondition, invalidArgument } from "../../../../libs/rpc/errors.js";
import { requirePublicKey } from "../../../../libs/server/installation/identities.js";
import type { Installation } from "../../../../libs/server/installation/installation.js";
import { retryConflicts, type Store } from "../../../../libs/store/store.js";
import { create, relyOn, updateStatus, type Write } from "../../../../libs/store/writes.js";
import { inTrace } from "../../../../libs/telemetry/spans.js";
import { isSameMachine } from "../../shared/hardware.js";
import { bounded } from "../bounded.js";
import { findClaimOn } from "./claimed-names.js";

/** This annotation of a Host holds the hash of the key with which it enrolled. */
const KEY_ANNOTATION = "oakum/enrolment-key";
const MIN_CERTIFICATE_LIFETIME_MS = 15_000;

const refused = (reason: string, message: string): ApiError => new ApiError(status.UNAUTHENTICATED, reason, message);

function certificateLifetimeMs(): number {
  const given = process.env.OAKUM_AGENT_CERTIFICATE_LIFETIME || "365d";
  const ms = parseDurationMs(given) ?? 0;
  if (ms >= MIN_CERTIFICATE_LIFETIME_MS) return ms;
  throw new UsageError(
    `OAKUM_AGENT_CERTIFICATE_LIFETIME is ${quote(given)}; write a duration of 15s or more, such as 90d`,
  );
}

/** Finds the Host that an agent's certificate names. Deleting the Host is what revokes the certificate. */
export async function hostOfAgent(store: Store, caller: Identity | undefined): Promise<Whole<Host>> {
  const host = caller?.type === "agent" && (await store.get(kinds.host, caller.project, caller.name));
  if (host && host.metadata.uid === caller.uid) return host;
  throw new ApiError(status.PERMISSION_DENIED, "HOST_GONE", "this agent's host has been deleted");
}

export function copyRefused({ metadata: { name } }: Whole<Host>): ApiError {
  const message = `this agent is a copy of the one on ${name}; enrol this machine under a name of its own, with --replace`;
  return new ApiError(status.PERMISSION_DENIED, "AGENT_COPIED", message);
}

/**
 * A host's labels come from its token and from its facts at enrolment. An agent that chose its own could claim other
 * hosts' profiles.
 */
function labelsFor(token: Whole<JoinToken>, facts: HostFacts, name: string): Record<string, string> {
  const factLabels = Object.entries(FACT_LABELS).map(([fact, label]) => [
    label,
    facts[fact as keyof typeof FACT_LABELS],
  ]);
  return {
    ...Object.fromEntries(factLabels.filter(([, value]) => value && isLabelValue(value))),
    ...token.spec.hostLabels,
    [HOST_LABEL]: name,
  };
}

/** Gives agents their identities: it exchanges a join token for a Host and a certificate, and renews certificates. */
export class Registrar {
  readonly #store: Store;
  readonly #installation: Installation;
  readonly #lifetimeMs = certificateLifetimeMs();

  constructor(store: Store, installation: Installation) {
    this.#store = store;
    this.#installation = installation;
  }

  async enrol(request: EnrolRequest): Promise<EnrolResponse> {
    const parts = parseJoinToken(request.token);
    if (parts === undefined) throw invalidArgument("token", "is not a join token; copy it again, whole");
    requirePublicKey(request.publicKey);
    // The token may have been used up or revoked since the backup.
    if (this.#installation.isPaused)
      throw failedPrecondition("PAUSED", "oakum has been restored, and enrols no host until `oakum resume`");
    const host = await retryConflicts(() => this.#hostFor(parts, request));
    return { host: host.metadata.name, certificate: this.#certify(host, request.publicKey) };
  }

  async renew(
    caller: Identity | undefined,
    { publicKey, facts = HostFacts.create() }: RenewCertificateRequest,
  ): Promise<string> {
    const host = await hostOfAgent(this.#store, caller);
    if (!isSameMachine(host.status.facts, facts)) throw copyRefused(host);
    requirePublicKey(publicKey);
    return this.#certify(host, publicKey);
  }

  #certify({ metadata: { project, name, uid } }: Whole<Host>, publicKey: Buffer): string {
    return this.#installation.signer.certify({ type: "agent", project, name, uid }, publicKey, {
      lifetimeMs: this.#lifetimeMs,
    });
  }

  async #hostFor({ project, id, secret }: JoinTokenParts, request: EnrolRequest): Promise<Whole<Host>> {
    const store = this.#store;
    const token = await store.get(joinTokenKind, project, id);
    if (!token || !timingSafeEqual(Buffer.from(sha256(secret)), Buffer.from(token.spec.secretHash))) {
      throw refused("TOKEN_UNKNOWN", "this installation does not know the join token");
    }

    const { hostByKey } = token.status;
    const keyId = sha256(request.publicKey);
    const facts = bounded(request.facts ?? HostFacts.create());
    // An agent that missed the answer asks again with the same key. A later Host of the same name has another key.
    const repeated = hostByKey[keyId] && (await store.get(kinds.host, project, hostByKey[keyId]));
    if (repeated && repeated.metadata.annotations[KEY_ANNOTATION] === keyId) return repeated;
    if (Object.keys(hostByKey).length >= (token.spec.uses || 1) || hostByKey[keyId]) {
      throw refused("TOKEN_USED", "the join token has been used up; make another with `oakum token create`");
    }
    if ((token.spec.expiresAt?.getTime() ?? 0) < Date.now()) {
      throw refused("TOKEN_EXPIRED", "the join token has expired; make another with `oakum token create`");
    }

    const name = await this.#nameFor(token, facts);
    const profiles: Write[] = [];
    for (const wanted of token.spec.host?.profiles ?? []) {
      const profile = await store.get(kinds.hostProfile, project, wanted);
      if (profile === undefined)
        throw failedPrecondition(
          "PROFILE_GONE",
          `the token's HostProfile ${wanted} has been deleted; make another token`,
        );
      profiles.push(relyOn(kinds.hostProfile, profile));
    }

    const labels = labelsFor(token, facts, name);
    const metadata = { name, project, labels, annotations: { [KEY_ANNOTATION]: keyId }, owner: token.metadata.owner };
    const host = create(kinds.host, { metadata, spec: token.spec.host, status: { facts } });
    await inTrace(token.spec.traceparent, () =>
      store.commit({
        writes: [host, ...profiles, updateStatus(joinTokenKind, token, { hostByKey: { ...hostByKey, [keyId]: name } })],
        events: [{ subject: referenceTo(kinds.host, host.resource), reason: "Enrolled", message: facts.os }],
        actor: `agent:${name}`,
      }),
    );
    return host.resource;
  }

  /** Chooses the Host's name. Everything else in oakum uses this name, whatever the host calls itself later. */
  async #nameFor(
    { metadata: { project, name: id }, spec }: Whole<JoinToken>,
    { hostname }: HostFacts,
  ): Promise<string> {
    const machineName = spec.host?.machine ?? "";
    const name = machineName || spec.hostName || hostname.toLowerCase().replace(/\..*/s, "");
    const remedy = "rename this host, or make a token with --name";
    if (!isName(name) || name === "localhost") {
      throw failedPrecondition(
        "NAME_INVALID",
        `${quote(hostname)} cannot name a host, which takes letters, digits and dashes; ${remedy}`,
      );
    }

    const machine = await this.#store.get(kinds.machine, project, name);
    if (machineName) requireTokenOf(machine, name, id);
    // A machine whose provider uses existing hosts is waiting for the host of its name.
    const provider = machine && (await this.#store.get(kinds.provider, project, machine.spec.provider));
    const isAwaited = capabilitiesOf(provider?.spec).usesExistingHosts;
    if ((machine && !machineName && !isAwaited) || (await this.#store.get(kinds.host, project, name))) {
      throw failedPrecondition(
        "NAME_TAKEN",
        `there is a host named ${name} already; ${remedy}, or delete that one if this replaces it`,
      );
    }
    const choseItself = !machineName && !spec.hostName;
    if (choseItself) await this.#requireUnclaimed(project, name);
    return name;
  }

  async #requireUnclaimed(project: string, name: string): Promise<void> {
    const claimant = await findClaimOn(this.#store, project, name);
    if (claimant === undefined) return;
    throw failedPrecondition(
      "NAME_CLAIMED",
      `${claimant} waits for a host named ${name}, and this token names no host; if this is that host, use a token from \`oakum token create --name ${name}\`, and otherwise rename it`,
    );
  }
}
/** Throws unless the token is the one that the machine's current instance was started with. */
function requireTokenOf(machine: Whole<Machine> | undefined, name: string, tokenId: string): void {
  if (machine === undefined || machine.metadata.deletingSince)
    throw failedPrecondition("MACHINE_DYING", `the machine ${name} is being deleted`);
  if (tokenIdOf(machine) !== tokenId || machine.status.releasing)
    throw refused("TOKEN_REPLACED", `the join token is that of an earlier instance of the machine ${name}`);
}
