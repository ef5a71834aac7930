import { InstanceSettings, type ProjectSpec } from "../../api/index.js";
import { toDuration } from "../../api/units.js";

export const CONTAINER_NETWORKING = ["bridge", "local"] as const;
const DEFAULT_BOND_DELAY_MS = 17_000;

/** Returns a project's settings for instances, with their defaults. */
export function instanceSettingsOf({ instances = InstanceSettings.create() }: ProjectSpec): InstanceSettings {
  const { containerNetworking, bondDelay = toDuration(DEFAULT_BOND_DELAY_MS) } = instances;
  return { ...instances, containerNetworking: containerNetworking || "bridge", bondDelay };
}
