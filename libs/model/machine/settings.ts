import { InstanceSettings, type ProjectSpec } from "../../api/index.js";
import { toDuration } from "../../api/units.js";

export const CONTAINER_NETWORKING = ["bridge", "local"] as const;

export function instanceSettingsOf({ instances = InstanceSettings.create() }: ProjectSpec): InstanceSettings {
  const { containerNetworking, bondDelay = toDuration(17_000) } = instances;
  return { ...instances, containerNetworking: containerNetworking || "bridge", bondDelay };
}
