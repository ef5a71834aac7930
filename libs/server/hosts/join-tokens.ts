import { randomBytes } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { enrolCommand } from "../../agent-package/install-script.js";
import type { CreateJoinTokenRequest, CreateJoinTokenResponse, GetRequest } from "../../api/index.js";
import { joinTokenKind, kinds, referenceTo } from "../../api/kinds.js";
import { durationMs } from "../../api/units.js";
import { formatAddress, isLoopback, parseAddress } from "../../base/address.js";
import { sha256 } from "../../base/digest.js";
import { messageOf } from "../../base/errors.js";
import { count } from "../../base/text.js";
import { checkOwnLabels } from "../../model/rules/metadata.js";
import { formatJoinToken, pinOf } from "../../pki/join-token.js";
import { ApiError, invalidArgument } from "../../rpc/errors.js";
import { retryConflicts, type Store } from "../../store/store.js";
import { create, requestDeletion } from "../../store/writes.js";
import { checkRequest } from "../check-request.js";
import { findEndpoint, findPackageProblem } from "../peers.js";
import { checkedName, existingProject, getResource } from "../resources/reads.js";

const HOW_TO_LISTEN_WIDELY =
  "start oakum with --listen 0.0.0.0:7443 --advertise NAME, or set OAKUM_LISTEN and OAKUM_ADVERTISE in its settings";
const HOUR_MS = 3_600_000;
const MAX_USES = 5_000;
const MAX_LIFETIME_MS = 30 * 24 * HOUR_MS;

function checkedAddress(field: string, address: string): string {
  try {
    return formatAddress(parseAddress(address));
  } catch (error) {
    throw invalidArgument(field, messageOf(error));
  }
}

/** Makes a token with which hosts can enrol. Only a hash of its secret is stored. */
export async function createJoinToken(
  store: Store,
  ca: string,
  request: CreateJoinTokenRequest,
  actor: string,
): Promise<CreateJoinTokenResponse> {
  const { labels: hostLabels, profiles, hostName } = request;
  const uses = request.uses || 1;
  const lifetimeMs = request.lifetime ? durationMs(request.lifetime) : HOUR_MS;
  checkRequest((root) => {
    checkOwnLabels(hostLabels, root.at("labels"));
    root.at("profiles").requireDistinct(profiles);
    if (hostName !== "") root.at("host_name").requireName(hostName);
    if (hostName !== "" && uses > 1) root.at("host_name").report("several hosts cannot share a name; leave it out");
    if (uses > MAX_USES) root.at("uses").report(`must be at most ${MAX_USES}`);
    if (lifetimeMs < 1_000 || lifetimeMs > MAX_LIFETIME_MS) root.at("lifetime").report("must be between 1s and 30d");
  });

  const project = await existingProject(store, request.project);
  for (const name of profiles) await getResource(store, kinds.hostProfile, { project, name });
  const endpoint = await findEndpoint(store, "node-agent");
  const hub = checkedAddress("hub_address", request.hubAddress || endpoint.address);
  const publicHub = checkedAddress("public_hub_address", request.publicHubAddress || (endpoint.publicAddress ?? ""));

  const id = randomBytes(5).toString("hex");
  const secret = randomBytes(24).toString("base64url");
  const expiresAt = new Date(Date.now() + lifetimeMs);
  const spec = { secretHash: sha256(secret), expiresAt, hostLabels, hostName, uses, host: { profiles } };
  const write = create(joinTokenKind, { metadata: { project, name: id }, spec });
  const message = `for ${count(uses, "host")}, until ${expiresAt.toISOString()}`;
  await store.commit({
    writes: [write],
    events: [{ subject: referenceTo(joinTokenKind, write.resource), reason: "Created", message }],
    actor,
  });

  const token = formatJoinToken({ project, id, secret, caPin: pinOf(ca) });
  const warnings = isLoopback(hub) ? [`no other machine can reach ${hub}; ${HOW_TO_LISTEN_WIDELY}`] : [];
  const packageProblem = await findPackageProblem(store);
  if (packageProblem) warnings.push(packageProblem);
  return { id, token, expiresAt, warnings, command: enrolCommand(ca, token, hub, publicHub) };
}

export function revokeJoinToken(store: Store, request: GetRequest, actor: string): Promise<void> {
  return retryConflicts(async () => {
    const project = await existingProject(store, request.project);
    const token = await store.get(joinTokenKind, project, checkedName("name", request.name));
    // A token with an owner belongs to a machine that is starting, and is not for users to revoke.
    if (token === undefined || token.metadata.owner) {
      throw new ApiError(
        status.NOT_FOUND,
        "NOT_FOUND",
        `there is no join token ${request.name}; \`oakum events\` shows those that were made`,
      );
    }
    const event = { subject: referenceTo(joinTokenKind, token), reason: "Revoked", message: "it enrols no more hosts" };
    await store.commit({ writes: [requestDeletion(joinTokenKind, token)], events: [event], actor });
  });
}
