import type { Sql } from "postgres";
import type { Replica } from "../api/index.js";

/** What a process says about itself. */
export type Presence = Omit<Replica, "alive" | "leading">;

/**
 * Records that a process runs a service. The record holds for `ttlMs` by the database's clock, and makes no revision.
 */
export async function announceReplica(sql: Sql, holder: string, replica: Presence, ttlMs: number): Promise<void> {
  const { service, address, publicAddress, release, masterKeyIds, keysRevision } = replica;
  await sql`
    insert into oakum.replicas (holder, service, address, public_address, release, master_key_ids, keys_revision, expires_at)
    values (${holder}, ${service}, ${address}, ${publicAddress}, ${release}, ${masterKeyIds}::text[], ${keysRevision},
      clock_timestamp() + ${ttlMs}::float8 * interval '1 millisecond')
    on conflict (holder, service) do update set
      address = excluded.address, public_address = excluded.public_address, release = excluded.release,
      master_key_ids = excluded.master_key_ids, keys_revision = excluded.keys_revision, expires_at = excluded.expires_at`;
}

/**
 * Lists the replicas of one service, or of all. A service's leader comes first, and then those that announced
 * themselves last.
 */
export async function listReplicas(sql: Sql, service?: string): Promise<Replica[]> {
  const rows = await sql<Replica[]>`
    select service, address, public_address as "publicAddress", release, master_key_ids as "masterKeyIds",
      keys_revision::float8 as "keysRevision", replica.expires_at > clock_timestamp() as alive,
      coalesce(least(lease.expires_at, replica.expires_at) > clock_timestamp() and lease.name is not null, false) as leading
    from oakum.replicas replica left join oakum.leases lease on lease.name = service and lease.holder = replica.holder
    ${service === undefined ? sql`` : sql`where service = ${service}`}
    order by service, "leading" desc, replica.expires_at desc`;
  return [...rows];
}

/** Deletes the records that expired more than this long ago. */
export async function forgetReplicas(sql: Sql, silentForMs: number): Promise<void> {
  await sql`
    delete from oakum.replicas
    where expires_at < clock_timestamp() - ${silentForMs}::float8 * interval '1 millisecond'`;
}
