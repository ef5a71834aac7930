/** Adds the tables that hold sealed backups of clusters' etcd. */
export const etcdBackups = `
-- No foreign key to the cluster: its removal would delete gigabytes while it holds up every other commit.
create table oakum.etcd_backups (
  id text primary key,
  cluster_uid text not null,
  name text not null,
  started_at timestamptz not null default clock_timestamp(),
  sealed_key bytea not null,
  -- An EtcdBackup. Null until the snapshot is whole and verified.
  record bytea,
  unique (cluster_uid, name)
);

create table oakum.etcd_backup_pieces (
  backup_id text not null references oakum.etcd_backups on delete cascade,
  position int not null,
  sealed bytea not null,
  primary key (backup_id, position)
);
`;
