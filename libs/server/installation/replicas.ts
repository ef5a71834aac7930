import type { Replica } from "../../api/index.js";
import { messageOf } from "../../base/errors.js";
import { release } from "../../base/package-files.js";
import { listSome } from "../../base/text.js";
import { pollUntil } from "../../base/waiting.js";
import type { Endpoint } from "../../rpc/endpoint.js";
import { failedPrecondition } from "../../rpc/errors.js";
import { announceReplica, listReplicas } from "../../store/replicas.js";
import type { Store } from "../../store/store.js";
import type { Logger } from "../../telemetry/log.js";
import type { ServiceName } from "../peers.js";
import type { Installation } from "./installation.js";

export const HEARTBEAT_MS = 3_000;
const ALIVE_FOR_MS = 10_000;

/** Records in the database where this process listens and which keys it has, for the other processes to read. */
export class Heartbeat {
  readonly endpoints = new Map<ServiceName, Endpoint>();
  readonly #parts: Readonly<{ store: Store; installation: Installation; log: Logger; holder: string }>;
  #keyFileProblem = "";

  constructor(parts: Readonly<{ store: Store; installation: Installation; log: Logger; holder: string }>) {
    this.#parts = parts;
  }

  async beat(keysRevision: number, aliveForMs = ALIVE_FOR_MS): Promise<void> {
    const { store, holder } = this.#parts;
    const own = { release: release(), masterKeyIds: this.#keyIds(), keysRevision };
    for (const [service, { address, publicAddress = "" }] of this.endpoints)
      await announceReplica(
        store.connections.heartbeatSql,
        holder,
        { ...own, service, address, publicAddress },
        aliveForMs,
      );
  }

  #keyIds(): string[] {
    try {
      return this.#parts.installation.keyring.reload();
    } catch (error) {
      if (messageOf(error) !== this.#keyFileProblem)
        this.#parts.log.warn({ error: messageOf(error) }, "cannot read the master key file again");
      this.#keyFileProblem = messageOf(error);
      return [];
    }
  }
}

/**
 * Waits until every running process passes the test, or throws. The wait is long enough for a dead process to expire.
 */
export async function requireOfReplicas(
  store: Store,
  test: (replica: Replica) => boolean,
  problem: (addresses: string) => string,
): Promise<void> {
  let behind: string[] = [];
  const doAllPass = async (): Promise<boolean> => {
    const replicas = await listReplicas(store.sql);
    behind = [...new Set(replicas.filter((each) => each.alive && !test(each)).map(({ address }) => address))];
    return behind.length === 0;
  };
  if (!(await pollUntil(doAllPass, ALIVE_FOR_MS + HEARTBEAT_MS)))
    throw failedPrecondition("REPLICA_BEHIND", problem(listSome(behind)));
}

export function requireKeysInUse(store: Store, revision: number): Promise<void> {
  return requireOfReplicas(
    store,
    ({ keysRevision }) => keysRevision >= revision,
    (addresses) => `oakum at ${addresses} has not taken up the new keys; see its log, and then run this again`,
  );
}
