/** Creates the tables of resources, changes, events, leases and settings, and the function that commits to them. */
export const resources = `
-- One row. Every commit locks it first, which makes revisions follow commit order with no gaps.
create table oakum.head (
  singleton boolean primary key default true check (singleton),
  epoch text not null default substr(md5(gen_random_uuid()::text), 1, 8),
  revision bigint not null default 0,
  compacted bigint not null default 0
);
insert into oakum.head default values;

create table oakum.resources (
  kind text collate "C" not null,
  project text collate "C" not null,
  name text collate "C" not null,
  uid text not null unique,
  revision bigint not null,
  generation bigint not null,
  labels jsonb not null,
  owner_uid text,
  uses text[] not null,
  has_finalizers boolean not null,
  deleting boolean not null,
  body bytea not null,
  primary key (kind, project, name)
);
create index resources_by_owner on oakum.resources (owner_uid) where owner_uid is not null;
create index resources_by_use on oakum.resources using gin (uses);

create table oakum.changes (
  revision bigint not null,
  position int not null,
  kind text collate "C" not null,
  project text collate "C" not null,
  removed boolean not null,
  previous_labels jsonb,
  body bytea not null,
  at timestamptz not null default clock_timestamp(),
  primary key (revision, position)
);

create table oakum.events (
  id bigint generated always as identity primary key,
  at timestamptz not null default clock_timestamp(),
  kind text not null,
  project text not null,
  name text not null,
  uid text not null,
  reason text not null,
  message text not null,
  actor text not null,
  warning boolean not null
);
create index events_by_subject on oakum.events (project, kind, name, id);

create table oakum.leases (
  name text primary key,
  holder text not null,
  term bigint not null,
  expires_at timestamptz not null
);

create table oakum.settings (
  name text primary key,
  value jsonb not null
);

-- Applies one transaction in one round trip. OK001 is a conflict, OK002 a lost lease, OK003 a refusal.
create function oakum.commit(request jsonb) returns bigint language plpgsql as $$
declare
  next_revision bigint;
  written int := 0;
  item jsonb;
  existing oakum.resources;
  doomed oakum.resources;
  subject text;
begin
  select revision + 1 into next_revision from oakum.head for update;

  if request ? 'lease' then
    perform from oakum.leases
      where name = request->'lease'->>'name' and term = (request->'lease'->>'term')::bigint
        and expires_at > clock_timestamp()
      for share;
    if not found then
      raise exception 'the lease % has been lost', request->'lease'->>'name' using errcode = 'OK002';
    end if;
  end if;

  for item in select * from jsonb_array_elements(request->'writes') loop
    subject := (item->>'kind') || ' ' || (item->>'name');
    select * into existing from oakum.resources
      where kind = item->>'kind' and project = item->>'project' and name = item->>'name';

    if item->>'op' = 'create' then
      if found then raise exception '% already exists', subject using errcode = 'OK001'; end if;
      if item ? 'ownerUid' and not exists (select from oakum.resources where uid = item->>'ownerUid' and not deleting) then
        raise exception 'the owner of % is gone or being deleted', subject using errcode = 'OK001';
      end if;
    elsif not found or existing.uid <> item->>'uid' then
      raise exception '% is gone', subject using errcode = 'OK001';
    elsif item->>'op' = 'rely' then
      if existing.generation <> (item->>'generation')::bigint or existing.deleting then
        raise exception '% has changed', subject using errcode = 'OK001';
      end if;
      continue;
    elsif item->>'op' = 'unused' then
      if exists (select from oakum.resources where uses @> array[item->>'useKey']) then
        raise exception '% is in use', subject using errcode = 'OK001';
      end if;
      continue;
    elsif existing.revision <> (item->>'revision')::bigint then
      raise exception '% has changed', subject using errcode = 'OK001';
    end if;

    if item->>'op' = 'remove' then
      for doomed in
        with recursive family as (
          select existing.uid, 0 as depth
          union all
          select r.uid, depth + 1 from oakum.resources r join family on r.owner_uid = family.uid
        ) select r.* from family join oakum.resources r using (uid) order by depth desc, kind, name
      loop
        if doomed.has_finalizers and doomed.uid <> existing.uid then
          raise exception '% cannot be removed before % %', subject, doomed.kind, doomed.name using errcode = 'OK003';
        end if;
        delete from oakum.resources where uid = doomed.uid;
        written := written + 1;
        insert into oakum.changes (revision, position, kind, project, removed, previous_labels, body)
          values (next_revision, written, doomed.kind, doomed.project, true, doomed.labels, doomed.body);
      end loop;
    elsif item->>'op' <> 'keep' then
      insert into oakum.resources values (
        item->>'kind', item->>'project', item->>'name', item->>'uid', next_revision, (item->>'generation')::bigint,
        item->'labels', item->>'ownerUid', array(select jsonb_array_elements_text(item->'uses')),
        (item->'hasFinalizers')::boolean, (item->'deleting')::boolean, decode(item->>'body', 'base64'))
      on conflict (kind, project, name) do update set
        revision = excluded.revision, generation = excluded.generation, labels = excluded.labels, uses = excluded.uses,
        has_finalizers = excluded.has_finalizers, deleting = excluded.deleting, body = excluded.body;
      written := written + 1;
      insert into oakum.changes (revision, position, kind, project, removed, previous_labels, body)
        values (next_revision, written, item->>'kind', item->>'project', false, existing.labels, decode(item->>'body', 'base64'));
    end if;
  end loop;

  insert into oakum.events (kind, project, name, uid, reason, message, actor, warning)
    select * from jsonb_to_recordset(request->'events')
      as (kind text, project text, name text, uid text, reason text, message text, actor text, warning boolean);

  if written = 0 then return next_revision - 1; end if;
  update oakum.head set revision = next_revision;
  perform pg_notify('oakum', next_revision::text);
  return next_revision;
end $$;
`;
