// The values in a machine's spec and status that have a meaning to both the agent and the services.

export const CONTAINER_TYPES = ["kvm", "lxd", "nspawn"] as const;
export const DEFAULT_SPACE = "default";

/** The values of `status.instance` that oakum acts on. */
export const INSTANCE = {
  pending: "pending",
  provisioning: "provisioning",
  running: "running",
  failed: "provisioning error",
  releasing: "releasing",
  released: "released",
} as const;

/** Whether a value of `status.instance` reports a failure. */
export const isErrorValue = (value: string | undefined): boolean => value === INSTANCE.failed || value === "error";
