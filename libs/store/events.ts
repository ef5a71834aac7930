import type { Sql } from "postgres";
import type { Event } from "../api/index.js";

export type EventFilter = Readonly<{
  project: string;
  /** Whether to add the events about identities, keys and backups, which belong to no project. */
  ofInstallation?: boolean;
  /** The kind of the events' subject. Empty matches all. */
  kind: string;
  /** The name of the events' subject. Empty matches all. */
  name: string;
  afterId: number;
  limit: number;
}>;

type EventRow = Record<"id" | "kind" | "project" | "name" | "uid" | "reason" | "message" | "actor", string> & {
  at: Date;
  warning: boolean;
};

/** Resolves to a project's events, oldest first. They include those about the Project itself. */
export async function listEvents(sql: Sql, query: EventFilter): Promise<Event[]> {
  const { ofInstallation = false } = query;
  const rows = await sql<EventRow[]>`
    select * from oakum.events
    where (
        project = ${query.project}
        or (project = '' and case kind when 'Project' then name = ${query.project} else ${ofInstallation}::boolean end)
      )
      and id > ${query.afterId}
      ${query.kind ? sql`and kind = ${query.kind}` : sql``}
      ${query.name ? sql`and name = ${query.name}` : sql``}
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

/** Deletes the events that are older than this, by the database's clock. */
export async function forgetEvents(sql: Sql, olderThanMs: number): Promise<void> {
  await sql`delete from oakum.events where at < clock_timestamp() - ${olderThanMs}::float8 * interval '1 millisecond'`;
}
