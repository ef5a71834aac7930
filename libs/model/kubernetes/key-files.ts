// The files that a backup holds besides etcd's snapshot. Without them, it cannot become the same cluster again.

/** The files in kubeadm's `pki` folder that every member of a control plane has in common. */
export const SHARED_PKI = [
  "ca.crt",
  "ca.key",
  "sa.key",
  "sa.pub",
  "front-proxy-ca.crt",
  "front-proxy-ca.key",
  "etcd/ca.crt",
  "etcd/ca.key",
];

/** The backup's name for the API server's `--encryption-provider-config`, whatever the host calls that file. */
export const ENCRYPTION_CONFIG = "encryption-config.yaml";

/** The names come from a host, and become paths when a backup is exported, so no others are accepted. */
export const KEY_FILES = [...SHARED_PKI.map((name) => `pki/${name}`), ENCRYPTION_CONFIG];

export type KeyFiles = Readonly<Record<string, Buffer>>;
