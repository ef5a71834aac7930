import type { SystemServiceService } from "../../api/index.js";
import type { Handlers } from "../../rpc/handlers.js";
import { writeBackup } from "../../store/backup.js";
import { listReplicas } from "../../store/replicas.js";
import type { Store } from "../../store/store.js";
import { recordBackup } from "./backups.js";
import type { StoreGatekeeper } from "./gatekeeper.js";
import { Identities } from "./identities.js";
import type { Installation } from "./installation.js";
import { finishCaRotation, startCaRotation } from "./rotate-ca.js";
import { rotateMasterKey } from "./rotate-master-key.js";

type AdminCalls = Pick<
  Handlers<typeof SystemServiceService>,
  | "createIdentity"
  | "renewIdentity"
  | "revokeIdentity"
  | "confirmIdentity"
  | "listIdentities"
  | "describeInstallation"
  | "rotateMasterKey"
  | "startCaRotation"
  | "finishCaRotation"
  | "backup"
>;

/** Returns the handlers of the calls about the installation itself: identities, keys and backups. */
export function adminCalls(store: Store, installation: Installation, gatekeeper: StoreGatekeeper): AdminCalls {
  const identities = new Identities(store, installation);
  return {
    createIdentity: { access: "user", handle: (request, call) => identities.create(request, call) },
    renewIdentity: { access: "user", handle: ({ publicKey }, { actor }) => identities.renew(actor, publicKey, actor) },
    revokeIdentity: {
      access: "user",
      async handle({ name }, call) {
        await identities.revoke(name, call);
        // The revocation must be in force in this process before the caller is told that it is done.
        await gatekeeper.catchUp();
        return {};
      },
    },
    confirmIdentity: {
      access: "installation",
      async handle({ name }, { actor }) {
        await identities.confirm(name, actor);
        return {};
      },
    },
    listIdentities: { access: "user", handle: async (_, call) => ({ items: await identities.list(call) }) },
    describeInstallation: {
      access: "user",
      async handle(_, { actor }) {
        await gatekeeper.catchUp();
        const { id, authorities, record } = installation;
        return {
          id,
          caller: await identities.get(actor),
          replicas: await listReplicas(store.sql),
          authorities: authorities.map(({ name, expiresAt }) => ({ name, expiresAt })),
          masterKeyId: record.spec.masterKeyId,
          status: record.status,
          time: new Date(),
          nodeVersion: process.versions.node,
        };
      },
    },
    rotateMasterKey: { access: "installation", handle: (_, { actor }) => rotateMasterKey(store, installation, actor) },
    startCaRotation: { access: "installation", handle: (_, { actor }) => startCaRotation(store, installation, actor) },
    finishCaRotation: {
      access: "installation",
      handle: ({ force }, { actor }) => finishCaRotation(store, installation, force, actor),
    },
    backup: {
      access: "installation",
      async handle(_, { actor, signal }, send) {
        const header = await writeBackup(store.bulkSql, installation.keyring, async (data) => {
          await send({ data });
          signal.throwIfAborted();
        });
        await recordBackup(store, actor, header);
      },
    },
  };
}
