// What the hub puts into the files that it adds to a profile, and the agent's drivers look for there.

export const OWN_FILE_HEADER = "# Written by oakum, which undoes changes to it.\n";

/** The hub writes this in place of the tag. */
export const PAUSE_TAG_MARK = "TAG-FROM-KUBEADM";

/** A container may lack the right to give a pod a lower score than its own, and then no pod would start. */
export const CONTAINER_SETTING = "restrict_oom_score_adj = true";

export const REGISTRIES_FOLDER = "/etc/containerd/certs.d";
