/** Lets an etcd backup outlive its cluster, by storing its owner, its retention and the cluster's keys with it. */
export const etcdBackupOwners = `
alter table oakum.etcd_backups
  -- A backup outlives its cluster, so it must itself say whose it was.
  add column project text,
  add column project_uid text,
  add column cluster_name text,
  -- How long it is kept once its cluster is gone: 30 days, unless the cluster says otherwise.
  add column keep_for_ms float8 not null default 2592000000,
  -- When the cluster was first found to be gone.
  add column orphaned_at timestamptz,
  -- The cluster's CAs and keys, sealed under the backup's own key. Null if the agent sent none.
  add column sealed_files bytea;

update oakum.etcd_backups b
set project = c.project, project_uid = p.uid, cluster_name = c.name
from oakum.resources c join oakum.resources p on p.kind = 'Project' and p.name = c.project
where c.uid = b.cluster_uid;
`;
