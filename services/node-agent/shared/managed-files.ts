// What the hub puts into the files that it adds to a profile, and the agent's drivers look for there.
export const OWN_FILE_HEADER = "# Written by oakum, which undoes changes to it.\n";

/** The hub writes this in place of the pause image's tag, which only the node's own kubeadm knows. */
export const PAUSE_TAG_MARK = "TAG-FROM-KUBEADM";

/**
 * containerd's setting for a node that is itself a container. Such a node may lack the right to give a pod a lower OOM
 * score than its own, and without this setting no pod would start.
 */
export const CONTAINER_SETTING = "restrict_oom_score_adj = true";

/** Where containerd reads the mirrors and logins of each registry. */
export const REGISTRIES_FOLDER = "/etc/containerd/certs.d";
