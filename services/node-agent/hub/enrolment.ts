import { timingSafeEqual } from "node:crypto";
import { status } from "@grpc/grpc-js";
import type { EnrolRequest, EnrolResponse, Host } from "../../../libs/api/index.js";
import { joinTokenKind, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { sha256 } from "../../../libs/base/digest.js";
import type { Authority } from "../../../libs/pki/authority.js";
import { type JoinTokenParts, parseJoinToken } from "../../../libs/pki/join-token.js";
import { isP256PublicKey } from "../../../libs/pki/keys.js";
import { ApiError, invalidArgument } from "../../../libs/rpc/errors.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { create, updateStatus } from "../../../libs/store/writes.js";

const refused = (reason: string, message: string): ApiError => new ApiError(status.UNAUTHENTICATED, reason, message);

async function hostFor(store: Store, parts: JoinTokenParts, request: EnrolRequest): Promise<Whole<Host>> {
  const token = await store.get(joinTokenKind, parts.project, parts.id);
  if (!token || !timingSafeEqual(Buffer.from(sha256(parts.secret)), Buffer.from(token.spec.secretHash))) {
    throw refused("TOKEN_UNKNOWN", "this installation does not know the join token");
  }
  const keyId = sha256(request.publicKey);
  const enrolled = token.status.hostByKey[keyId];
  const repeated = enrolled && (await store.get(kinds.host, parts.project, enrolled));
  if (repeated) return repeated;
  if (Object.keys(token.status.hostByKey).length > 0)
    throw refused("TOKEN_USED", "the join token has already enrolled a host");
  if ((token.spec.expiresAt?.getTime() ?? 0) < Date.now()) throw refused("TOKEN_EXPIRED", "the join token has expired");

  const name = token.spec.host?.machine ?? "";
  const machine = await store.get(kinds.machine, parts.project, name);
  if (machine === undefined || machine.metadata.deletingSince) {
    throw new ApiError(status.FAILED_PRECONDITION, "MACHINE_DYING", `the machine ${name} is being deleted`);
  }
  // The name and labels come from the token alone: an agent that chose its own could claim others' profiles.
  const metadata = { name, project: parts.project, labels: token.spec.hostLabels, owner: token.metadata.owner };
  const host = create(kinds.host, { metadata, spec: token.spec.host, status: { facts: request.facts } });
  await store.commit({
    writes: [host, updateStatus(joinTokenKind, token, { hostByKey: { [keyId]: name } })],
    events: [{ subject: referenceTo(kinds.host, host.resource), reason: "Enrolled", message: request.facts?.os ?? "" }],
    actor: `agent:${name}`,
  });
  return host.resource;
}

export async function enrolHost(store: Store, authority: Authority, request: EnrolRequest): Promise<EnrolResponse> {
  const parts = parseJoinToken(request.token);
  if (parts === undefined) throw invalidArgument("token", "is not a join token; copy it again, whole");
  if (!isP256PublicKey(request.publicKey)) throw invalidArgument("public_key", "must be a P-256 key in DER");
  const { project, name, uid } = (await retryConflicts(() => hostFor(store, parts, request))).metadata;
  return { host: name, certificate: await authority.certify({ type: "agent", project, name, uid }, request.publicKey) };
}
