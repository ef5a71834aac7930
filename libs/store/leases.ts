import type { Sql } from "postgres";

/**
 * The term rises each time that the lease is acquired, so it also sets a restarted holder apart from its earlier run.
 */
export type Lease = Readonly<{ name: string; term: number }>;

/** Succeeds if the lease is free, has expired by the database's clock, or belongs to the same holder. */
export async function acquireLease(sql: Sql, name: string, holder: string, ttlMs: number): Promise<Lease | undefined> {
  const [row] = await sql<{ term: string }[]>`
    insert into oakum.leases as lease
      values (${name}, ${holder}, 1, clock_timestamp() + ${ttlMs}::float8 * interval '1 millisecond')
    on conflict (name) do update set holder = excluded.holder, term = lease.term + 1, expires_at = excluded.expires_at
      where lease.holder = excluded.holder or lease.expires_at <= clock_timestamp()
    returning term`;
  return row && { name, term: Number(row.term) };
}

/** Resolves to false if the lease has been acquired again since, whether by another holder or by the same one. */
export async function renewLease(sql: Sql, lease: Lease, ttlMs: number): Promise<boolean> {
  const rows = await sql`
    update oakum.leases set expires_at = clock_timestamp() + ${ttlMs}::float8 * interval '1 millisecond'
    where name = ${lease.name} and term = ${lease.term} returning name`;
  return rows.length > 0;
}

export async function releaseLease(sql: Sql, lease: Lease): Promise<void> {
  await renewLease(sql, lease, 0);
}
