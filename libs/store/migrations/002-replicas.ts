/** Adds the table of running replicas, each change's trace, and the digest of the model that wrote each resource. */
export const replicas = `
create table oakum.replicas (
  holder text not null,
  service text not null,
  address text not null,
  public_address text not null,
  release text not null,
  master_key_ids text[] not null,
  keys_revision bigint not null,
  expires_at timestamptz not null,
  primary key (holder, service)
);

-- The trace that caused a change, so that the controllers that it wakes can go on with it.
alter table oakum.changes add column trace text default nullif(current_setting('oakum.trace', true), '');

-- A digest of the .proto files that are known to describe all of the body.
alter table oakum.resources add column model text default nullif(current_setting('oakum.model', true), '');

-- As oakum.commit. OK004 says that a body may have fields that the writer does not know, and has not looked for.
create function oakum.commit_as(request jsonb) returns bigint language plpgsql as $$
declare
  committed bigint;
begin
  if not request ? 'compared' and exists (
    select from jsonb_array_elements(request->'writes') item join oakum.resources r on r.uid = item->>'uid'
    where item->>'op' = 'update' and r.model is distinct from request->>'model'
  ) then
    raise exception 'another release has written this' using errcode = 'OK004';
  end if;
  perform set_config('oakum.trace', request->>'trace', true), set_config('oakum.model', request->>'model', true);
  committed := oakum.commit(request);
  if request ? 'compared' then
    update oakum.resources r set model = case when item ? 'mixed' then null else request->>'model' end
      from jsonb_array_elements(request->'writes') item where item->>'op' = 'update' and r.uid = item->>'uid';
  end if;
  return committed;
end $$;
`;
