import type { Sql } from "postgres";
import type { Event } from "../api/index.js";

export type EventQuery = Readonly<{
  project: string;
  /** Adds those about identities, keys and backups. */
  ofInstallation?: boolean;
  kind: string;
  name: string;
  afterId: number;
  limit: number;
}>;

type EventRow = Record<"id" | "kind" | "project" | "name" | "uid" | "reason" | "message" | "actor", string> & {
  at: Date;
  warning: boolean;
};

/** A project's events, those about the Project itself included. An empty kind or name matches all. */
export async function listEvents(sql: Sql, query: EventQuery): Promise<Event[]> {
  const rows = await sql<EventRow[]>`
    select * from oakum.events
    where (project = ${query.project} or (project = '' and
      case kind when 'Project' then name = ${query.project} else ${query.ofInstallation ?? false}::boolean end)) and id > ${query.afterId}
      ${query.kind ? sql`and kind = ${query.kind}` : sql``} ${query.name ? sql`and name = ${query.name}` : sql``}
    order by id limit ${query.limit}`;
  return rows.map(({ id, at, kind, project, name, uid, reason, message, actor, warning }) => ({
    id: Number(id),
    time: at,
    subject: { kind, project, name, uid },
    reason,
    message,
    actor,
    warning,
  }));
}

export async function forgetEvents(sql: Sql, olderThanMs: number): Promise<void> {
  await sql`delete from oakum.events where at < clock_timestamp() - ${olderThanMs}::float8 * interval '1 millisecond'`;
}
