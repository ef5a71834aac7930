/** What every host of the lab has from its first boot, shared read-only with the others. */
export const LAB_FOLDER = "/opt/lab";
export const NODE = `${LAB_FOLDER}/node`;
export const PROGRAMS = `${LAB_FOLDER}/stand-ins`;
export const REGISTRY = `${LAB_FOLDER}/registry`;
export const PACKAGES = `${LAB_FOLDER}/packages`;
export const BINARIES = `${LAB_FOLDER}/binaries`;

export const RUNTIME_SOCKET = "/run/containerd/containerd.sock";
/** What the runtime read from its configuration when it started. */
export const RUNTIME_SETTINGS = "/run/containerd/settings.json";
/** Such as `{"DiskPressure": "True"}`, for tests to write. */
export const FORCED_CONDITIONS = "/run/forced-conditions.json";
