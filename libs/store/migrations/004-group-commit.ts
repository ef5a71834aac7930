/** Adds the functions that commit a batch of transactions with one lock and one flush. */
export const groupCommit = `
-- One transaction of a batch, under the lock that oakum.commit_all holds. Returns whether it changed a resource.
-- It does what oakum.commit_as does, with the same codes, but leaves the head alone.
create function oakum.commit_one(request jsonb, next_revision bigint, writer_model text) returns boolean
language plpgsql as $$
declare
  item record;
  stored record;
  gone oakum.resources;
  refusal text;
  position_now int := 0;
  trace_now text := nullif(request->>'trace', '');
begin
  if request ? 'lease' and not exists (
    select from oakum.leases where name = request#>>'{lease,name}' and term = (request#>>'{lease,term}')::bigint
      and expires_at > clock_timestamp()
  ) then
    raise exception 'the lease % has been lost', request#>>'{lease,name}' using errcode = 'OK002';
  end if;

  for item in
    select op, kind, project, name, uid, revision, generation, labels, "ownerUid", uses, "useKey", "hasFinalizers",
      deleting, decode(body, 'base64') as body, case when mixed then null else writer_model end as model
    from jsonb_to_recordset(request->'writes') as (
      op text, kind text, project text, name text, uid text, revision bigint, generation bigint, labels jsonb,
      "ownerUid" text, uses text[], "useKey" text, "hasFinalizers" boolean, deleting boolean, body text, mixed boolean)
  loop
    select uid, revision, generation, deleting, labels, model into stored from oakum.resources
      where kind = item.kind and project = item.project and name = item.name;

    refusal := null;
    if item.op = 'create' then
      if found then refusal := '%s already exists';
      elsif item."ownerUid" is not null
        and not exists (select from oakum.resources where uid = item."ownerUid" and not deleting)
      then refusal := 'the owner of %s is gone or being deleted';
      end if;
    elsif stored.uid is distinct from item.uid then refusal := '%s is gone';
    elsif item.op = 'rely' then
      if stored.generation <> item.generation or stored.deleting then refusal := '%s has changed'; end if;
    elsif item.op = 'unused' then
      if exists (select from oakum.resources where uses @> array[item."useKey"]) then refusal := '%s is in use'; end if;
    elsif stored.revision <> item.revision then refusal := '%s has changed';
    end if;
    if refusal is not null then
      raise exception '%', format(refusal, item.kind || ' ' || item.name) using errcode = 'OK001';
    end if;

    if item.op = 'create' then
      insert into oakum.resources values (
        item.kind, item.project, item.name, item.uid, next_revision, item.generation, item.labels, item."ownerUid",
        item.uses, item."hasFinalizers", item.deleting, item.body, item.model);
    elsif item.op = 'update' then
      if stored.model is distinct from writer_model and not request ? 'compared' then
        raise exception 'another release has written this' using errcode = 'OK004';
      end if;
      update oakum.resources set
        revision = next_revision, generation = item.generation, labels = item.labels, uses = item.uses,
        has_finalizers = item."hasFinalizers", deleting = item.deleting, body = item.body, model = item.model
      where uid = item.uid;
    else
      continue when item.op <> 'remove';
      for gone in
        with recursive family as (
          select item.uid, 0 as depth
          union all
          select r.uid, depth + 1 from oakum.resources r join family on r.owner_uid = family.uid
        ) select r.* from family join oakum.resources r using (uid) order by depth desc, kind, name
      loop
        if gone.has_finalizers and gone.uid <> item.uid then
          raise exception '% % cannot be removed before % %', item.kind, item.name, gone.kind, gone.name
            using errcode = 'OK003';
        end if;
        delete from oakum.resources where uid = gone.uid;
        position_now := position_now + 1;
        insert into oakum.changes (revision, position, kind, project, removed, previous_labels, body, trace)
          values (next_revision, position_now, gone.kind, gone.project, true, gone.labels, gone.body, trace_now);
      end loop;
      continue;
    end if;
    position_now := position_now + 1;
    insert into oakum.changes (revision, position, kind, project, removed, previous_labels, body, trace)
      values (next_revision, position_now, item.kind, item.project, false, stored.labels, item.body, trace_now);
  end loop;

  if request->'events' <> '[]' then
    insert into oakum.events (kind, project, name, uid, reason, message, actor, warning)
      select * from jsonb_to_recordset(request->'events')
        as (kind text, project text, name text, uid text, reason text, message text, actor text, warning boolean);
  end if;
  return position_now > 0;
end $$;

-- Transactions, one on each line, with one lock and one flush for all. Each gets its own revision, or fails alone.
create function oakum.commit_all(requests text, lease_names text[], writer_model text)
returns table (committed bigint, code text, message text) language plpgsql as $$
declare
  request text;
  revision_before bigint;
begin
  select revision into revision_before from oakum.head for update;
  -- So that none is taken over between its check and the end.
  if lease_names <> '{}' then perform from oakum.leases where name = any(lease_names) for share; end if;
  committed := revision_before;
  foreach request in array string_to_array(requests, E'\\n') loop
    begin
      if oakum.commit_one(request::jsonb, committed + 1, writer_model) then committed := committed + 1; end if;
      code := null;
    exception when others then
      code := sqlstate;
      message := sqlerrm;
    end;
    return next;
  end loop;
  if committed > revision_before then
    update oakum.head set revision = committed;
    perform pg_notify('oakum', committed::text);
  end if;
end $$;
`;
