const MIB = 1024 * 1024;

export const MAX_APPLY_BYTES = 16 * MIB;
export const MAX_RESOURCE_BYTES = MIB;
export const MAX_REPLICAS = 10_000;

export const APPLY_TOO_LARGE = "one apply is limited to 16 MiB; split it into several";
export const RESOURCE_TOO_LARGE = "one resource is limited to 1 MiB; split it into several";
