/** Adds eras, by which a client notices that the database has lost commits, such as in a failover. */
export const history = `
-- A revision alone does not name a state: a database that goes back in time gives the same numbers to other commits.
-- It can go back only with a start of a server, so the commits under each start form an era, as in Postgres's timelines.
alter table oakum.head
  -- When the era began, in milliseconds since 1970.
  add column era bigint not null default extract(epoch from clock_timestamp()) * 1000,
  add column server text not null default '',
  add column changed_at timestamptz not null default clock_timestamp(),
  -- The era that the last restore began. What was lost before it has been dealt with.
  add column restored_era bigint not null default 0;

create table oakum.past_eras (
  era bigint primary key,
  last_revision bigint not null,
  changed_at timestamptz not null
);

-- A trigger, so that the commits of an earlier release count too.
create function oakum.follow_era() returns trigger language plpgsql as $$
declare
  -- The table's id changes when a dump is loaded into a server that keeps running.
  server_now text := extract(epoch from pg_postmaster_start_time()) || '/' || tg_relid;
begin
  if new.server <> server_now then
    insert into oakum.past_eras values (old.era, old.revision, old.changed_at);
    new.era := greatest(new.era + 1, extract(epoch from clock_timestamp()) * 1000);
    new.server := server_now;
  end if;
  new.changed_at := clock_timestamp();
  return new;
end $$;

create trigger follow_era before update of revision on oakum.head for each row execute function oakum.follow_era();

-- Whether this database has all commits up to a revision that was seen in an era.
create function oakum.has_history(seen_era bigint, seen_revision bigint) returns boolean language plpgsql stable as $$
begin
  return (select seen_era < restored_era or (era = seen_era and revision >= seen_revision) from oakum.head)
    or exists (select from oakum.past_eras where era = seen_era and last_revision >= seen_revision);
end $$;

-- OK005 says that the caller knows of commits that this database lacks, or that it has been restored meanwhile.
create function oakum.require_history(seen_era bigint, seen_revision bigint, seen_restored_era bigint) returns boolean
language plpgsql stable as $$
begin
  if exists (select from oakum.head where restored_era = seen_restored_era)
    and oakum.has_history(seen_era, seen_revision)
  then return true;
  end if;
  raise exception 'the database went back in time' using errcode = 'OK005';
end $$;

-- As oakum.commit_all, unless the history is not the caller's. One more row follows, with the head's revision and era.
create function oakum.commit_onto(
  seen_era bigint, seen_revision bigint, seen_restored_era bigint, requests text, lease_names text[], writer_model text
) returns table (committed bigint, code text, message text, era bigint) language plpgsql as $$
begin
  perform from oakum.head for update;
  perform oakum.require_history(seen_era, seen_revision, seen_restored_era);
  return query select *, null::bigint from oakum.commit_all(requests, lease_names, writer_model);
  return query select head.revision, null::text, null::text, head.era from oakum.head;
end $$;
`;
